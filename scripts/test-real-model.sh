#!/bin/sh
# Has a real small model, behind llama.cpp's OpenAI-compatible server, review through `builtin`.
# The first run downloads the model (270 MB), and llama.cpp too unless llama-server is on the PATH.
set -eu
cd "$(dirname "$0")/.."
home=${XDG_CACHE_HOME:-$HOME/.cache}/benchreview-real-model
mkdir -p "$home"
PATH=$PWD/.venv/bin:$PATH:$home/llama/bin

if ! command -v llama-server >/dev/null; then
    command -v micromamba >/dev/null || { echo "Install llama.cpp (llama-server) or micromamba first." >&2; exit 2; }
    micromamba create -y -q -p "$home/llama" -c conda-forge 'llama.cpp=*=cpu*'
fi
if [ ! -f "$home/model.gguf" ]; then
    python3 -m venv "$home/convert"
    "$home/convert/bin/pip" install -q gguf huggingface_hub
    "$home/convert/bin/python" scripts/small-model.py "$home/partial.gguf"
    mv "$home/partial.gguf" "$home/model.gguf"
fi
REAL_MODEL_GGUF=$home/model.gguf exec pytest -m real_model -s tests/validation/test_real_model.py
