#!/bin/sh
# Installs llama.cpp and a small model into DIR (about 1.2 GB), for benchmarks/llama/run.py. Needs micromamba.
set -eu
dir=${1:?usage: setup.sh DIR}
here=$(dirname "$0")
mkdir -p "$dir"
[ -x "$dir/llama/bin/llama-server" ] || micromamba create -y -p "$dir/llama" -c conda-forge 'llama.cpp=*=cpu*'
if [ ! -f "$dir/model.gguf" ]; then
    python3 -m venv "$dir/converter"
    "$dir/converter/bin/pip" install --quiet gguf huggingface_hub ml_dtypes numpy safetensors
    "$dir/converter/bin/python" "$here/convert.py" "$dir/model.partial"
    mv "$dir/model.partial" "$dir/model.gguf"
fi
