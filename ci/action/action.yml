name: kvitto
description: Run a command in kvitto's sandbox, gate its signed record and upload it.

inputs:
  run:
    description: The command, for sh -ec.
    required: true
  flags:
    description: Flags of "kvitto run", split at white space, with no quoting or expansion.
    default: ""
  rules:
    description: A rules file for the gate. It is copied before the command starts.
    default: ""
  key:
    description: The signing key as PEM, from a secret. Without it the job makes a key of its own.
    default: ""
  public-key:
    description: The public half of key, as PEM.
    default: ""
  warn-only:
    description: Report broken rules without failing.
    default: "false"
  kvitto:
    description: A kvitto binary, with kvitto-service beside it for images and spans. Without it, both are built from this action's source with Go.
    default: ""
  artifact-name:
    description: The name under which the record is uploaded, or empty for no upload.
    default: kvitto-record

outputs:
  record:
    description: The path of the record's archive.
    value: ${{ steps.kvitto.outputs.record }}
  exit-code:
    description: The exit code of "kvitto run".
    value: ${{ steps.kvitto.outputs.exit-code }}

runs:
  using: composite
  steps:
    # Inputs reach the script as variables, so that none is ever read as shell.
    - id: kvitto
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/step"
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_FLAGS: ${{ inputs.flags }}
        INPUT_RULES: ${{ inputs.rules }}
        INPUT_KEY: ${{ inputs.key }}
        INPUT_PUBLIC_KEY: ${{ inputs.public-key }}
        INPUT_WARN_ONLY: ${{ inputs.warn-only }}
        INPUT_KVITTO: ${{ inputs.kvitto }}
    - if: always() && inputs.artifact-name != '' && steps.kvitto.outputs.record != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.kvitto.outputs.upload }}
        if-no-files-found: error
