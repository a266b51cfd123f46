#!/usr/bin/env bash
: "${2:?usage: dist_train.sh CONFIG PROCESSES [the options of train.py]}"
exec bash "$(dirname "$0")/dist_run.sh" "$2" "$(dirname "$0")/train.py" "$1" "${@:3}"
