# Save as .github/workflows/hexrig.yml, with job.json and known-issues.yaml in ci/.
name: hexrig

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Install the client
        env:
          # A wheel's address, or git+https://… of your copy of hexrig.
          PACKAGE: ${{ vars.HEXRIG_PACKAGE }}
        run: pip install "$PACKAGE"

      - name: Run the gate
        env:
          HEXRIG_URL: ${{ vars.HEXRIG_URL }}
          HEXRIG_TOKEN: ${{ secrets.HEXRIG_TOKEN }}
        run: |
          # Without an address, the command would start a service of its own.
          : "${HEXRIG_URL:?set the repository variable HEXRIG_URL}"
          if [ "$GITHUB_EVENT_NAME" = pull_request ]; then
            role=(--baseline "label:repository=$GITHUB_REPOSITORY,label:branch=$GITHUB_BASE_REF")
          else
            role=(--label "branch=$GITHUB_REF_NAME" --confirm)
          fi
          # With exec, cancelling the workflow cancels the job.
          exec hexrig run ci/job.json "${role[@]}" \
            --known-issues ci/known-issues.yaml \
            --name "$GITHUB_REF_NAME" --label "repository=$GITHUB_REPOSITORY" --label "commit=$GITHUB_SHA" \
            --concurrency-group "$GITHUB_REPOSITORY/$GITHUB_REF" \
            --markdown "$GITHUB_STEP_SUMMARY" --junit reports/hexrig.xml --csv reports/hexrig.csv

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: hexrig
          path: reports/
