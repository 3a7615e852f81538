// The page of `lens view`. A cell is a (lens, row, column): lens 0 is the Jacobian lens and 1 the
// logit lens; the rows are data.layers and then the model's output; the columns are
// data.positions. Tokens are indices into data.tokens. The arrays come in base64:
//   top, probability  [cell][data.topCount]  a token; its probability in per cent
//   rank              [token][cell]          for the first data.tracked tokens

const COLUMN_WIDTH = 84;
const LABEL_WIDTH = 56;
const ROW_HEIGHT = 22;
const WORST_RANK = 65535; // stands for that rank or worse

function unpack(text, Type) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Type(bytes.buffer);
}

const tops = unpack(data.top, Int32Array);
const probabilities = unpack(data.probability, Uint8Array);
const ranks = unpack(data.rank, Uint16Array);
const rows = data.layers.length + 1;
const columns = data.positions.length;
const grid = byId("grid");
const state = {
  lens: 0,
  row: rows - 1,
  column: columns - 1,
  pins: [...new Set(data.pinned)], // the last is the one whose ranks colour the grid
  firstDrawn: -1,
};

const cellAt = (row, column) => (state.lens * rows + row) * columns + column;
const topAt = (row, column, place = 0) => tops[cellAt(row, column) * data.topCount + place];
const chanceAt = (row, column, place = 0) =>
  probabilities[cellAt(row, column) * data.topCount + place] / 100;
const rowName = (row) => (row < rows - 1 ? String(data.layers[row]) : "output");
const spelled = (text) => text.replaceAll(" ", "·");
const tokenNode = (text) => html("bdi", { class: "token" }, spelled(text));
const clamp = (value, count) => Math.max(0, Math.min(count - 1, value));

/** Null where the page does not hold it. */
function rankAt(token, row, column) {
  if (token < data.tracked) return ranks[token * 2 * rows * columns + cellAt(row, column)];
  for (let place = 0; place < data.topCount; place++) {
    if (topAt(row, column, place) === token) return place + 1;
  }
  return null;
}

/** From 1 at the first rank to 0 at the thousandth. */
const warmth = (rank) => (rank === null ? 0 : Math.max(0, 1 - Math.log10(rank) / 3));

function gridCell(row, column) {
  const pin = state.pins.at(-1);
  const shade =
    pin === undefined
      ? `var(--cool) / ${0.85 * chanceAt(row, column)}`
      : `var(--warm) / ${warmth(rankAt(pin, row, column))}`;
  const text = spelled(data.tokens[topAt(row, column)]);
  const attributes = {
    id: `cell-${row}-${column}`,
    class: "token",
    role: "gridcell",
    title: text,
    style: `background: rgb(${shade})`,
    "aria-selected": row === state.row && column === state.column,
  };
  return html("td", attributes, text);
}

const firstVisible = () => clamp(Math.floor(grid.scrollLeft / COLUMN_WIDTH), columns);

/** Only the columns in sight exist, between two spacers, so a long prompt costs no more. */
function drawGrid() {
  const first = (state.firstDrawn = firstVisible());
  const count = Math.min(columns - first, Math.ceil(grid.clientWidth / COLUMN_WIDTH) + 1);
  const drawn = Array.from({ length: count }, (_, i) => first + i);
  const widths = [first, ...drawn.map(() => 1), columns - first - count];
  const sizes = [LABEL_WIDTH, ...widths.map((share) => share * COLUMN_WIDTH)];
  const spacer = () => html("td", { "aria-hidden": true, style: "padding: 0" });
  const line = (label, cell) =>
    html("tr", { role: "row" }, label, spacer(), ...drawn.map(cell), spacer());
  const heading = (column) => {
    const text = spelled(data.input[column]);
    const title = `position ${data.positions[column]}: ${text}`;
    return html("th", { class: "token", role: "columnheader", title }, text);
  };
  const body = Array.from({ length: rows }, (_, row) =>
    line(html("th", { class: "faint", role: "rowheader" }, rowName(row)), (c) => gridCell(row, c)),
  );
  grid.replaceChildren(
    html(
      "table",
      { role: "presentation", style: `width: ${LABEL_WIDTH + columns * COLUMN_WIDTH}px` },
      html("colgroup", {}, ...sizes.map((size) => html("col", { style: `width: ${size}px` }))),
      html("thead", {}, line(html("th", { class: "faint" }, "layer"), heading)),
      html("tbody", {}, ...body),
    ),
  );
  grid.setAttribute("aria-activedescendant", `cell-${state.row}-${state.column}`);
}

function drawTop() {
  const { row, column } = state;
  const where = `${row < rows - 1 ? "Layer " : "The model's "}${rowName(row)}`;
  const position = `${where} at position ${data.positions[column]}, `;
  byId("cell").replaceChildren(position, tokenNode(data.input[column]));
  const entries = Array.from({ length: data.topCount }, (_, place) => {
    const token = topAt(row, column, place);
    const percent = Math.round(100 * chanceAt(row, column, place));
    const button = html(
      "button",
      { id: `top-${place}`, type: "button", "aria-pressed": state.pins.includes(token) },
      tokenNode(data.tokens[token]),
      html("span", { class: "faint" }, percent > 0 ? `${percent}%` : "<1%"),
    );
    button.onclick = () => togglePin(token);
    return html("li", {}, button);
  });
  byId("top").replaceChildren(...entries);
}

function drawHeatMap(token) {
  const canvas = byId("heat");
  [canvas.width, canvas.height] = [columns, rows];
  const tint = getComputedStyle(canvas).getPropertyValue("--warm").trim().split(" ").map(Number);
  const image = new ImageData(columns, rows);
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      const at = 4 * (row * columns + column);
      image.data.set(tint, at);
      image.data[at + 3] = 255 * warmth(rankAt(token, row, column));
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function rankChart(title, places, mark, rank) {
  const y = {
    ticks: [1, 10, 100, 1000, 10000],
    label: (value) => (value < 1000 ? String(value) : `${value / 1000}k`),
    share: (value) => 1 - Math.log(value) / Math.log(WORST_RANK),
  };
  const series = state.pins.map((token, index) => ({
    points: places.map((place, i) => [place, rank(token, i)]),
    colour: colour(index),
  }));
  return lineChart({ title, x: linearAxis(places, String, 1), y, series, mark, height: 120 });
}

function drawPins() {
  const { pins, row, column } = state;
  const chips = pins.map((token, index) => {
    const rank = rankAt(token, row, column);
    const label = rank === null ? `>${data.topCount}` : `${rank}${rank === WORST_RANK ? "+" : ""}`;
    const style = `border-left: 6px solid ${colour(index)}`;
    const chip = html("button", { type: "button", title: "Unpin", style });
    chip.append(tokenNode(data.tokens[token]), ` rank ${label}`);
    chip.onclick = () => togglePin(token);
    return chip;
  });
  byId("pins").replaceChildren(...chips);
  byId("ranks").hidden = pins.length === 0;
  let note = pins.length > 0 ? "" : "Click a cell or a token to follow its rank.";
  if (pins.at(-1) >= data.tracked) {
    note = "The page holds this token's rank only where it is in the top ten. --pin stores all.";
  }
  byId("pin-note").textContent = note;
  if (pins.length === 0) return;
  drawHeatMap(pins.at(-1));
  const layers = [...data.layers, data.lastLayer];
  byId("by-layer").replaceChildren(
    rankChart("Rank by layer", layers, layers[row], (token, i) => rankAt(token, i, column)),
  );
  byId("by-position").replaceChildren(
    rankChart("Rank by position", data.positions, data.positions[column], (token, i) =>
      rankAt(token, row, i),
    ),
  );
}

function draw() {
  const focused = document.activeElement;
  for (const lens of [0, 1]) byId(`lens-${lens}`).setAttribute("aria-pressed", lens === state.lens);
  drawGrid();
  drawTop();
  drawPins();
  if (!focused.isConnected) (byId(focused.id) ?? grid).focus();
}

/** Makes it the newest pin. There are only as many pins as colours. */
function pin(token) {
  state.pins = [...state.pins.filter((other) => other !== token), token].slice(-COLOURS.length);
}

function togglePin(token) {
  if (state.pins.includes(token)) state.pins = state.pins.filter((other) => other !== token);
  else pin(token);
  draw();
}

/** The least change to a scroll offset that brings item `index` into a window of `room` pixels. */
const reveal = (offset, index, size, room) =>
  Math.min(index * size, Math.max(offset, (index + 1) * size - room));

function select(row, column) {
  state.row = clamp(row, rows);
  state.column = clamp(column, columns);
  const [across, down] = [grid.clientWidth - LABEL_WIDTH, grid.clientHeight - ROW_HEIGHT];
  grid.scrollLeft = reveal(grid.scrollLeft, state.column, COLUMN_WIDTH, across);
  grid.scrollTop = reveal(grid.scrollTop, state.row, ROW_HEIGHT, down);
  draw();
}

function setLens(lens) {
  state.lens = lens;
  draw();
}

function keyAction(event) {
  const { row, column } = state;
  const place = "1234567890".slice(0, data.topCount).indexOf(event.key);
  if (place >= 0) return () => togglePin(topAt(row, column, place));
  if (event.key.toLowerCase() === "l") return () => setLens(1 - state.lens);
  const pinTop = event.target.closest?.("button") ? undefined : () => togglePin(topAt(row, column));
  return {
    ArrowUp: () => select(row - 1, column),
    ArrowDown: () => select(row + 1, column),
    ArrowLeft: () => select(row, column - 1),
    ArrowRight: () => select(row, column + 1),
    PageUp: () => select(0, column),
    PageDown: () => select(rows - 1, column),
    Home: () => select(row, 0),
    End: () => select(row, columns - 1),
    Enter: pinTop,
    " ": pinTop,
    Escape: () => {
      state.pins = [];
      draw();
    },
  }[event.key];
}

document.addEventListener("keydown", (event) => {
  const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : keyAction(event);
  if (!action) return;
  event.preventDefault();
  action();
});
grid.addEventListener("click", (event) => {
  const cell = event.target.closest('[role="gridcell"]');
  if (!cell) return;
  const [row, column] = cell.id.split("-").slice(1).map(Number);
  pin(topAt(row, column));
  select(row, column);
});
grid.addEventListener("scroll", () => {
  if (firstVisible() !== state.firstDrawn) drawGrid();
});
byId("heat").addEventListener("click", ({ offsetX, offsetY, target }) => {
  const row = Math.floor((offsetY / target.clientHeight) * rows);
  select(row, Math.floor((offsetX / target.clientWidth) * columns));
});
window.addEventListener("resize", drawGrid);
for (const lens of [0, 1]) byId(`lens-${lens}`).onclick = () => setLens(lens);

document.title = `Jacobian lens: ${data.model}`;
byId("subject").append(html("bdi", {}, data.model), `, fitted on ${data.prompts} prompts`);
watchTheme(draw);
select(state.row, state.column);
grid.focus();
