#!/usr/bin/env bash
# The gate with curl and jq alone: gate.sh JOB.json
# It needs HEXRIG_URL and HEXRIG_TOKEN, writes hexrig.xml and hexrig.md, and exits as `hexrig run` does.
set -euo pipefail
answer=$(mktemp)
trap 'rm -f "$answer"' EXIT

# call PATH [OPTION...] leaves the body in $answer.
call() {
  local status
  status=$(curl --silent --show-error --retry 5 --retry-connrefused --output "$answer" --write-out '%{http_code}' \
    --header "Authorization: Bearer $HEXRIG_TOKEN" "${HEXRIG_URL%/}$1" "${@:2}") || exit 3
  case $status in
    2*) ;;
    4*) cat "$answer" >&2 && exit 2 ;;
    *) cat "$answer" >&2 && exit 3 ;;
  esac
}

# The key makes it safe for curl to retry.
call /jobs --header "Idempotency-Key: $(date +%s)-$RANDOM-$RANDOM" --data-binary "@$1"
job=$(jq -r .id "$answer")
until [ "$(jq -r .ended_at "$answer")" != null ]; do
  call "/jobs/$job/wait?timeout_s=30"
done

call "/jobs/$job/report?format=junit"
cat "$answer" >hexrig.xml
call "/jobs/$job/report?format=markdown"
cat "$answer" >hexrig.md
call "/jobs/$job/gate"
jq -r .headline "$answer"
exit "$(jq .exit_status "$answer")"
