#!/bin/sh
# Installs Confoundry on a node, from the checkout that holds this file.
# Usage: [TORCH=cpu|cuda] install.sh [EXTRA]. By default torch is for CUDA only if a GPU answers.
set -eu
cd "$(dirname "$0")/.."

# Without a C++ compiler, PPO runs at half its speed.
if ! command -v g++ >/dev/null; then
  { sudo -n apt-get update -qq && sudo -n apt-get install -qq -y --no-install-recommends g++; } ||
    echo "Could not install g++. Install it on this node, or PPO will be slow." >&2
fi

pip_install() { python -m pip install --quiet --no-cache-dir --constraint constraints.txt "$@"; }

if [ "${TORCH:-$(nvidia-smi >/dev/null 2>&1 && echo cuda || echo cpu)}" = cpu ]; then
  # The default build brings several gigabytes of CUDA libraries.
  pip_install --extra-index-url https://download.pytorch.org/whl/cpu torch
fi
pip_install ".[recsim${1:+,$1}]"
# recsim declares TensorFlow, which the environment that we use does not need.
pip_install --no-deps recsim
