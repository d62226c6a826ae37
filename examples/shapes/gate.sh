#!/usr/bin/env bash
# This project's CI gate, against the service at HEXRIG_URL.
# `gate.sh record` stores the main branch's result, and `gate.sh check` holds a pull request to it.
set -euo pipefail
: "${HEXRIG_URL:?set HEXRIG_URL and HEXRIG_TOKEN}"

case ${1:-} in
  record) role=(--label branch=main) ;;
  check) role=(--baseline "label:project=shapes,label:branch=main") ;;
  *) echo "usage: gate.sh record|check [OPTION...]" >&2 && exit 2 ;;
esac
exec hexrig run "$(dirname "$0")/shapes.py" --precision 8a8w --soc SM8650 --sdk 2.51.0 \
  --label project=shapes "${role[@]}" "${@:2}"
