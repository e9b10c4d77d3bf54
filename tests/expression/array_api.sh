#!/usr/bin/env bash
# array_api.sh FOLDER [pytest's arguments]: runs the Array API's own tests, core and fft, from a checkout of them.
set -euo pipefail

failures=$(cd "$(dirname "$0")" && pwd)/array_api_failures.txt
cd "$1"
export ARRAY_API_TESTS_MODULE=anysize.xp ARRAY_API_TESTS_VERSION=2025.12
exec python -m pytest array_api_tests --disable-extension linalg -k "not linalg-" --disable-deadline \
    --xfails-file "$failures" "${@:2}"
