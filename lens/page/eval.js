// The charts of `lens eval`. lens/read/results.h describes data.runs.

const percent = (share) => `${+(100 * share).toFixed(1)}%`;

function addChart(title, x, label, series) {
  const values = series.flatMap((line) => line.points.map(([, y]) => y)).filter(Number.isFinite);
  const chart = lineChart({ title, x, y: linearAxis([0, ...values], label), series });
  byId("charts").append(html("section", {}, html("h2", {}, title), chart));
}

/** `points(run, lens)` gives one line. */
function eachRun(lenses, points) {
  return data.runs.flatMap((run, index) =>
    lenses.map((lens) => ({
      points: points(run, lens),
      colour: colour(index),
      dashed: lens === "logit",
    })),
  );
}

function addDepthChart(title, metric, label, lenses = ["jacobian", "logit"]) {
  const points = (run, lens) =>
    run.layers.map((row) => [row.depth, row[lens ? `${lens}_${metric}` : metric]]);
  addChart(`${title}, by relative depth`, linearAxis([0, 1]), label, eachRun(lenses, points));
}

document.title = "Lens evaluation";
data.runs.forEach((run, index) => {
  const swatch = html("span", { style: `background: ${colour(index)}` });
  const size = html("span", { class: "faint" }, ` (${run.positions} positions)`);
  byId("legend").append(html("li", {}, swatch, html("bdi", {}, run.name), size));
});
addDepthChart("Next token first", "top1", percent);
addDepthChart("Next token in the top five", "top5", percent);
addDepthChart("Excess kurtosis", "kurtosis", String);
addDepthChart("Persistence", "persistence", percent);
addDepthChart("Effective dimension", "effective_dimension", String, [""]);
addDepthChart("Read variance", "read_variance", percent, [""]);

const cutoffs = data.runs.find((run) => run.pass)?.pass.k;
if (cutoffs) {
  const x = { ticks: cutoffs, label: String, share: (k) => Math.log(k) / Math.log(cutoffs.at(-1)) };
  const points = (run, lens) => run.pass?.k.map((k, i) => [k, run.pass[lens][i]]) ?? [];
  addChart("pass@k, by k", x, percent, eachRun(["jacobian", "logit"], points));
}
watchTheme(() => {});
