# shellcheck shell=bash
# The set-up that install.sh and test.sh share. Sourced from the top of the checkout.
private=$PWD/.tools/build
doctor=build/bin/rocm-doctor
settings=() # for every build
# shellcheck source=env/tools.sh
. env/tools.sh

# Takes --yes and --private, and leaves the other arguments in `rest`.
read_options() {
  rest=() yes=false only_private=false # consent never comes from the environment
  for argument in "$@"; do
    case $argument in
      -y | --yes) yes=true ;;
      --private) only_private=true ;;
      -h | --help) sed -n '2,/^[^#]/s/^# \?//p' "env/${0##*/}" && exit 0 ;;
      *) rest+=("$argument") ;;
    esac
  done
}

# build NAME=VALUE...: configures only if a setting differs, so that a second run changes nothing.
build() {
  local setting jobs memory_jobs
  set -- "$@" "${settings[@]}"
  for setting in "$@"; do
    if [ ! -e build/build.ninja ] || ! grep -qs "^${setting%%=*}:[A-Z]*=${setting#*=}\$" build/CMakeCache.txt; then
      cmake -B build -G Ninja --log-level=WARNING "${@/#/-D}"
      break
    fi
  done
  jobs=$(nproc)
  memory_jobs=$(awk '/^MemTotal/ { print int($2 / 2500000) + 1 }' /proc/meminfo) # ATen: 2 GB a file
  cmake --build build --parallel "$((jobs < memory_jobs ? jobs : memory_jobs))"
}

use_checkers() { export PATH="$PATH:$PWD/.tools/checkers/bin:$PWD/.tools/debian/usr/bin"; }

has_torch() { compgen -G '.venv/lib*/python3*/site-packages/torch/version.py' >/dev/null; }

has_amd_gpu() {
  local status=0
  "$doctor" check --only gpu.none >/dev/null || status=$?
  [ "$status" != 3 ]
}

# Makes .venv. The doctor is built first, alone, because it is what chooses the wheel.
get_torch() {
  if has_torch; then return 0; fi
  build ROCM_DOCTOR_WORKLOAD=OFF
  if ! has_amd_gpu && find_conda >/dev/null && [ ! -e .venv/pyvenv.cfg ]; then
    conda_install "$PWD/.venv" 'pytorch=*=cpu*' python=3.12 pip
  else
    "$doctor" setup --venv .venv --no-check
  fi
}

# get_python_packages MODULE=REQUIREMENT... [-- PIP-OPTION...]
get_python_packages() {
  local wanted=()
  while [ $# -gt 0 ] && [ "$1" != -- ]; do
    compgen -G ".venv/lib*/python3*/site-packages/${1%%=*}" >/dev/null || wanted+=("${1#*=}")
    shift
  done
  [ "${#wanted[@]}" -gt 0 ] || return 0
  say "Installing into .venv: ${wanted[*]}"
  if .venv/bin/python -m pip --version >/dev/null 2>&1; then
    PIP_ROOT_USER_ACTION=ignore .venv/bin/python -m pip install --quiet "${@:2}" "${wanted[@]}"
  else
    uv pip install --quiet --python .venv/bin/python "${@:2}" "${wanted[@]}"
  fi
}
