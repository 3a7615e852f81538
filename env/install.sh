#!/usr/bin/env bash
# env/install.sh [--yes] [--private] [OPTION...]
# Builds build/bin/rocm-doctor, makes .venv with the right torch for this GPU, and runs the doctor
# with any other OPTIONs.
#   --yes      install missing system packages without asking
#   --private  leave the system alone: what is missing goes in .tools, from conda-forge
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=env/prepare.sh
. env/prepare.sh

read_options "$@"
get_tools build library
get_torch
get_python_packages huggingface_hub=huggingface_hub # the `hf` client, for --model NAME
build ROCM_DOCTOR_WORKLOAD=ON
if ! has_amd_gpu && [[ " ${rest[*]} " != *" --device"* ]]; then rest+=(--device cpu); fi
exec "$doctor" --python .venv "${rest[@]}"
