# Compares a pull request with its base, lints it, and writes the run's summary.
# The job needs keelgate on its PATH, or the parameters of install.yml.
#
#   steps:
#   - checkout: self
#     fetchDepth: 2
#   - template: review.yml
#     parameters:
#       path: clusters/prod
parameters:
- {name: path, type: string, default: .}
- {name: base, type: string, default: ""}
- {name: files, type: string, default: ""} # one on each line
- {name: arguments, type: string, default: ""} # one on each line
- {name: lintArguments, type: string, default: ""} # one on each line
- {name: sarif, type: string, default: ""}
- {name: failOnGain, type: boolean, default: true}
- {name: failOnFindings, type: boolean, default: true}
- {name: workingDirectory, type: string, default: ""}
# To install a release, with install.yml beside this file:
- {name: version, type: string, default: ""}
- {name: sha256, type: string, default: ""}
- {name: downloadUrl, type: string, default: ""}

steps:
- ${{ if or(ne(parameters.version, ''), ne(parameters.sha256, ''), ne(parameters.downloadUrl, '')) }}:
  - template: install.yml
    parameters:
      version: ${{ parameters.version }}
      sha256: ${{ parameters.sha256 }}
      downloadUrl: ${{ parameters.downloadUrl }}
# The script stands here in full, because the agent does not get the other files of a template's repository.
- bash: |
    #!/usr/bin/env bash
    # Compares the checkout with its base, lints it, and writes the job's summary. docs/reference/diff.md is the manual.
    #
    # The inputs arrive as KEELGATE_INPUT_* variables, and none is read as shell code.
    # deploy/azure-pipelines/review.yml holds a copy of this file, which a test keeps the same.
    set -uo pipefail
    export GIT_TERMINAL_PROMPT=0

    # Both systems obey commands in the log: after `::` at a line's start, and after two hash signs anywhere in a line.
    # A carriage return starts a line too.
    as_log() {
      LC_ALL=C tr '\r' ' ' | LC_ALL=C sed -E 's/^#+ //; s/#/# /g; s/::([A-Za-z-]+(::| ))/: :\1/g; s/^/| /'
    }

    # Adds a file to the summary as an indented block, which no text can end. GitHub takes 1 MiB in all.
    add_block() {
      [[ -s $2 ]] || return 0
      printf '\n#### %s\n\n' "$1"
      LC_ALL=C tr '\r' ' ' <"$2" | LC_ALL=C awk '
        (size += length + 5) <= 150000 { print "    " $0; next }
        { cut++ }
        END { if (cut) print "\nNot shown: " cut " more lines. The log has them all." }'
    } >>"$work/body"

    fail() {
      printf 'error: %s\n' "$1" | tee -a "$work/errors"
      exit 2
    }

    note() {
      printf '%s\n' "$1" | tee -a "$work/notes"
    }

    commit_of() {
      git rev-parse --verify --quiet "$1^{commit}"
    }

    is_shallow() {
      [[ $(git rev-parse --is-shallow-repository) == true ]]
    }

    # Sets `found` to the commit of an ID, a branch or another revision, and fetches what the checkout lacks.
    find_commit() {
      local depth=
      [[ $1 != -* && $1 != *:* ]] || fail "$1 is no commit or branch"
      found=$(commit_of "$1" || commit_of "refs/remotes/origin/${1#refs/heads/}") && return
      is_shallow && depth=--depth=1
      git fetch --quiet --no-tags $depth origin "${1#origin/}" && found=$(commit_of FETCH_HEAD) && return
      is_shallow && git fetch --quiet --no-tags --unshallow origin "$head" && found=$(commit_of "$1") && return
      fail "cannot get the base $1: check out the whole history, or leave the checkout its credentials"
    }

    # Sets `found` to the commit at which the checkout left a branch.
    find_fork_point() {
      find_commit "$1"
      if is_shallow; then
        git fetch --quiet --no-tags --unshallow origin "$head" "$found" ||
          fail "cannot get the history: check all of it out, or leave the checkout its credentials"
      fi
      found=$(git merge-base "$found" "$head") || fail "the checkout has no history in common with $1"
    }

    # Takes the pull request's last commit, and its target.
    find_base_of_pull_request() {
      local first second
      # A shallow checkout hides a commit's parents from all but its own text.
      read -r first second < <(git cat-file commit "$head" | sed -n '/^$/q; s/^parent //p' | tr '\n' ' ')
      if [[ $head == "$1" ]]; then
        find_fork_point "$2"
      elif [[ -n $second && $second == "$1" ]]; then
        # The trial merge. The target may have moved on since the event, so this parent is the one to compare with.
        find_commit "$first"
      else
        fail "the checkout is neither the pull request nor its merge: check one of them out, or set the input 'base'"
      fi
    }

    find_base() {
      local event=${GITHUB_EVENT_NAME:-${BUILD_REASON:-}} before=${KEELGATE_EVENT_BASE:-}
      if [[ -n ${KEELGATE_INPUT_BASE:-} ]]; then
        find_commit "$KEELGATE_INPUT_BASE"
      elif [[ -n ${KEELGATE_EVENT_HEAD:-} ]]; then
        find_base_of_pull_request "$KEELGATE_EVENT_HEAD" "$before"
      elif [[ $event == PullRequest ]]; then
        find_base_of_pull_request "${SYSTEM_PULLREQUEST_SOURCECOMMITID:-}" "${SYSTEM_PULLREQUEST_TARGETBRANCH:-}"
      elif [[ $event != push && $event != merge_group ]]; then
        fail "this event ($event) has no base: set the input 'base'"
      elif [[ $head != "$(commit_of "${GITHUB_SHA:-}")" ]]; then
        fail "the checkout is not the event's commit: check that out, or set the input 'base'"
      elif [[ $before == *[1-9a-f]* ]]; then
        find_commit "$before"
      else
        # The first push of a branch comes after nothing.
        find_fork_point "${KEELGATE_EVENT_DEFAULT_BRANCH:-}"
      fi
      [[ $found != "$head" ]] || fail "the base is the commit that is checked out, so there is nothing to compare"
    }

    # Sets `side` to the path within a checkout, or to /dev/null if that has none.
    find_side() {
      side=/dev/null
      [[ -e $1/$path ]] || return 0
      side=$1/$path
      [[ $(realpath "$side")/ == "$(realpath "$1")"/* ]] || fail "the input 'path' leads out of the repository"
    }

    # macOS and Windows keep one file for names that differ only in case or in how an accent is encoded. The other is unread.
    check_names() {
      [[ $(git -C "$1" config --bool core.ignorecase) == true ]] || return 0
      local clashes
      clashes=$(git -C "$1" ls-files | LC_ALL=C tr '[:upper:]' '[:lower:]' | LC_ALL=C sort | uniq -d
        git -C "$1" -c core.quotePath=true ls-files --modified | grep '^"')
      [[ -z $clashes ]] || fail "this system cannot hold each of the files with these names, so review on Linux: $clashes"
    }

    # Appends each line of an input to `options`, after a prefix.
    add_options() {
      local line
      while read -r line; do
        line=${line%$'\r'}
        [[ -z $line ]] || options+=("$1$line")
      done <<<"$2"
    }

    # `diff` cannot see a change to what both sides share, nor to what says which files are read.
    changes_the_terms() {
      local file changed
      changed=$(git diff --name-only "$base" -- ':(glob)**/.keelgateignore')
      while read -r file; do
        file=${file%$'\r'}
        [[ -z $file ]] || changed+=${changed:+$'\n'}$(git diff --name-only "$base" -- "$file" 2>/dev/null)
      done <<<"${KEELGATE_INPUT_FILES:-}"
      [[ -n $changed ]] && note "These have changed and cannot be compared, which counts as a gain:"$'\n'"$changed"
    }

    # Runs keelgate with its output in the file $work/NAME, and gives its exit code.
    run() {
      local name=$1 code
      shift
      keelgate "$@" </dev/null >"$work/$name" 2>"$work/$name.err"
      code=$?
      [[ $name == sarif && $code -le 1 ]] || cat "$work/$name" "$work/$name.err"
      return $code
    }

    review() {
      local switch before after gain findings sarif=${KEELGATE_INPUT_SARIF:-} options=(--output=markdown)
      for switch in "${KEELGATE_INPUT_FAIL_ON_GAIN:-}" "${KEELGATE_INPUT_FAIL_ON_FINDINGS:-}"; do
        [[ $switch =~ ^([Tt]rue|[Ff]alse)$ ]] || fail "the inputs that say when to fail must be true or false"
      done
      command -v keelgate >/dev/null || fail "keelgate is not on the PATH"
      head=$(commit_of HEAD) || fail "there is no git checkout here: check the repository out first"
      [[ $(realpath "$work")/ != "$(pwd -P)"/* ]] || fail "the temporary folder must lie outside the checkout"
      path=${KEELGATE_INPUT_PATH:-.}
      [[ $path != /* && /$path/ != */../* ]] || fail "the input 'path' must lie in the repository, and start at its root"
      # What stands there may be a link that the pull request brought, or the result of an earlier run.
      [[ -z $sarif ]] || rm -f -- "$sarif"

      find_base
      base=$found
      git -c core.hooksPath=/dev/null worktree add --quiet --detach "$work/base" "$base" || fail "cannot check the base out"
      check_names .
      check_names "$work/base"
      note "Compared with $base."
      find_side "$work/base"
      before=$side
      find_side .
      after=$side
      [[ $before != "$after" ]] || fail "neither the checkout nor its base has $path"
      [[ $before != /dev/null ]] || note "The base has no $path, so all of it is new."

      add_options --filename= "${KEELGATE_INPUT_FILES:-}"
      add_options "" "${KEELGATE_INPUT_ARGUMENTS:-}"
      run diff diff "${options[@]}" -- "$before" "$after"
      gain=$?
      [[ $gain != 0 ]] || ! changes_the_terms || gain=1
      options=("${options[@]:1}" "--filename=$after")
      add_options "" "${KEELGATE_INPUT_LINT_ARGUMENTS:-}"
      run lint lint "${options[@]}"
      findings=$?

      cat "$work/diff" >>"$work/body"
      add_block "Messages of diff" "$work/diff.err"
      printf '\n### Lint\n' >>"$work/body"
      add_block Findings "$work/lint"
      add_block "Messages of lint" "$work/lint.err"
      # Code scanning would close the alerts that a broken run leaves out.
      if [[ -n $sarif && $findings -le 1 ]]; then
        run sarif lint --output=sarif "${options[@]}"
        if [[ $? -gt 1 ]] || ! { mkdir -p -- "$(dirname -- "$sarif")" && cp -- "$work/sarif" "$sarif"; }; then
          fail "cannot write $sarif"
        fi
      fi
      [[ $gain -le 1 ]] || fail "keelgate diff gave no answer (exit code $gain)"
      [[ $findings -le 1 ]] || fail "keelgate lint gave no full answer (exit code $findings)"

      local words=(false true) gains=("No access is gained." "**Access is gained.**")
      local lints=("Lint has no findings." "**Lint has findings.**")
      echo "${gains[gain]} ${lints[findings]}" | tee "$work/verdict"
      printf 'gained=%s\nfindings=%s\n' "${words[gain]}" "${words[findings]}" >>"${GITHUB_OUTPUT:-/dev/null}"
      [[ $gain$KEELGATE_INPUT_FAIL_ON_GAIN != 1[Tt]rue && $findings$KEELGATE_INPUT_FAIL_ON_FINDINGS != 1[Tt]rue ]]
    }

    temporary=${RUNNER_TEMP:-${AGENT_TEMPDIRECTORY:-${TMPDIR:-/tmp}}}
    work=$(mktemp -d "$temporary/keelgate-review.XXXXXX") || exit 2
    trap 'git worktree remove --force "$work/base" >/dev/null 2>&1; rm -rf "$work"' EXIT
    trap 'exit 2' INT TERM
    root=$(git rev-parse --show-toplevel 2>/dev/null) && { cd "$root" || exit 2; }

    review 2>&1 | as_log
    code=${PIPESTATUS[0]}
    if [[ ! -s $work/verdict ]]; then
      code=2
      echo "**The review could not be finished.**" >"$work/verdict"
    fi
    add_block Errors "$work/errors"
    add_block Notes "$work/notes"
    summary=${GITHUB_STEP_SUMMARY:-}
    if [[ -z $summary ]]; then
      # Azure's agent reads the file after the step, and takes its name for the title.
      summary=$(mktemp -d "$temporary/keelgate-summary.XXXXXX")/Keelgate.md || exit 2
    fi
    { printf '## Keelgate\n\n' && cat "$work/verdict" && echo && cat "$work/body"; } >>"$summary" || exit 2
    [[ -n ${GITHUB_STEP_SUMMARY:-} ]] || printf '##vso[task.uploadsummary]%s\n' "$summary"
    exit "$code"
  displayName: Review the access
  workingDirectory: ${{ parameters.workingDirectory }}
  env:
    KEELGATE_INPUT_PATH: ${{ parameters.path }}
    KEELGATE_INPUT_BASE: ${{ parameters.base }}
    KEELGATE_INPUT_FILES: ${{ parameters.files }}
    KEELGATE_INPUT_ARGUMENTS: ${{ parameters.arguments }}
    KEELGATE_INPUT_LINT_ARGUMENTS: ${{ parameters.lintArguments }}
    KEELGATE_INPUT_SARIF: ${{ parameters.sarif }}
    KEELGATE_INPUT_FAIL_ON_GAIN: ${{ parameters.failOnGain }}
    KEELGATE_INPUT_FAIL_ON_FINDINGS: ${{ parameters.failOnFindings }}
