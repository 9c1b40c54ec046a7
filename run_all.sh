#!/usr/bin/env bash
# ./run_all.sh [STUDY] [options of `vcap run`]   set up .venv/ if needed, then run a study (default: demo)
# ./run_all.sh --test [options of pytest]        the same set-up, then the tests
# ./run_all.sh --lab [options of JupyterLab]    the same set-up, then open the first chapter
# ./run_all.sh --chapters [RUN]                  the same set-up, then give notebooks/ the outputs of the demo
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

python3 "$root/scripts/make_environment.py" >&2
python="$root/.venv/bin/python"

if [[ ${1:-} == --test ]]; then
    "$python" -m vcap_lib.base.device  # warns of an unused GPU, as a study does by itself
    cd "$root"
    exec "$python" -m pytest "${@:2}"
fi
if [[ ${1:-} == --lab ]]; then
    # JupyterLab opens no file outside its root, and the chapters link to docs/ and vcap_lib/.
    exec "$python" -m jupyterlab --notebook-dir="$root" "${@:2}" "$root/notebooks/01_data.ipynb"
fi
if [[ ${1:-} == --chapters ]]; then
    exec "$python" "$root/scripts/refresh_chapters.py" "${@:2}"
fi
exec "$python" -m vcap_lib run "$@"
