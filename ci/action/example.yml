# A workflow for a repository that holds kvitto's source. Elsewhere, check that source out
# first and give its ci/action to "uses".
name: Test in a sandbox
on: [push]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false # the command can read .git/config
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - id: sandbox
        uses: ./ci/action
        with:
          run: make test
          flags: --limit wall=10m --artifact dist/**
          rules: gate.toml
          key: ${{ secrets.KVITTO_KEY }}
          public-key: ${{ vars.KVITTO_PUB }}
      - run: sha256sum "$RECORD"
        env:
          RECORD: ${{ steps.sandbox.outputs.record }}
