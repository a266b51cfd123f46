#!/usr/bin/env bash
: "${3:?usage: dist_test.sh CONFIG CHECKPOINT PROCESSES [the options of test.py]}"
exec bash "$(dirname "$0")/dist_run.sh" "$3" "$(dirname "$0")/test.py" "$1" "$2" "${@:4}"
