//! What each CLI's command line looks like. Every list is words separated by spaces.

use crate::config::WiringKind;

pub(super) struct Grammar {
    /// Options without a value.
    pub switches: &'static str,
    /// Options that take the next word.
    pub valued: &'static str,
    /// Options that take the next word unless it is an option.
    pub optional: &'static str,
    /// Options that take every word up to the next option.
    pub variadic: &'static str,
    /// Whether `-ab` means `-a -b`.
    pub clusters: bool,
    /// Subcommands and options with which no conversation opens in this terminal.
    pub batch: &'static str,
    /// Options that choose or begin a conversation, and so are not repeated on resuming it.
    pub first_start: &'static str,
}

impl Grammar {
    pub fn of(kind: WiringKind) -> Option<&'static Self> {
        match kind {
            WiringKind::Claude => Some(&CLAUDE),
            WiringKind::Codex => Some(&CODEX),
            WiringKind::Kimi => Some(&KIMI),
            WiringKind::Pi => Some(&PI),
            WiringKind::Shell | WiringKind::Plain => None,
        }
    }
}

const CLAUDE: Grammar = Grammar {
    switches: "--allow-dangerously-skip-permissions --ax-screen-reader --bare --brief --chrome \
        -c --continue --dangerously-skip-permissions --disable-slash-commands --fork-session \
        --exclude-dynamic-system-prompt-sections --ide --init --no-chrome --restricted \
        --safe-mode --strict-mcp-config --tmux --verbose",
    valued: "--agent --agents --append-system-prompt --append-system-prompt-file --autocompact \
        --debug-file --effort --environment --fallback-model --model -n --name --permission-mode \
        --plugin-dir --plugin-url --remote-control-session-name-prefix --resume-session-at \
        --session-id --setting-sources --settings --system-prompt --system-prompt-file \
        --system-prompt-snapshot",
    optional: "--cloud -d --debug --from-pr --prompt-suggestions --rc --remote-control -r \
        --resume --teleport -w --worktree",
    variadic: "--add-dir --allowedTools --allowed-tools --betas --channels --disallowedTools \
        --disallowed-tools --file --mcp-config --tools",
    clusters: true,
    batch: "accept-program agents attach auth auto-mode doctor gateway import install kill logs \
        mcp plugin plugins purge respawn rm setup-token stop ultrareview update upgrade \
        --bg --background --desktop -h --help --init-only -p --print -v --version",
    first_start: "-c --continue --file --fork-session --from-pr --init -n --name -r --resume \
        --resume-session-at --session-id --teleport --tmux -w --worktree",
};

const CODEX: Grammar = Grammar {
    switches: "--all --approve-for-me --cloud --dangerously-bypass-approvals-and-sandbox \
        --dangerously-bypass-hook-trust --include-non-interactive --last --no-alt-screen \
        --no-daemon --oss --search --strict-config --worktree --yolo",
    valued: "--add-dir -a --ask-for-approval -C --cd -c --config --disable --enable --env \
        --local-provider -m --model -p --profile --remote --remote-auth-token-env -s --sandbox",
    optional: "",
    variadic: "-i --image",
    clusters: true,
    batch: "agents app app-server archive completion debug delete doctor e exec exec-server \
        execpolicy features help login logout mcp migrate-nfs-db migrate-rollouts plugin queue \
        remote-control review sandbox unarchive update -h --help -V --version",
    first_start: "--all -i --image --include-non-interactive --last --worktree",
};

const KIMI: Grammar = Grammar {
    switches: "--auto -c -C --continue --plan -y --yolo",
    valued: "--add-dir --agent --agent-file -m --model --output-format -p --prompt --skills-dir",
    optional: "-r --resume -S --session",
    variadic: "",
    clusters: true,
    batch: "acp doctor export fork install-desktop login migrate provider rc remote server \
        session update upgrade vis web -h --help -p --prompt -V --version",
    first_start: "--agent --agent-file -c -C --continue --plan -r --resume -S --session",
};

const PI: Grammar = Grammar {
    switches: "-a --approve -c --continue -na --no-approve -nbt --no-builtin-tools -nc \
        --no-context-files -ne --no-extensions --no-mcp -np --no-prompt-templates --no-session \
        -ns --no-skills --no-themes -nt --no-tools --offline -r --resume --verbose",
    valued: "--agent-dir --api-key --append-system-prompt -e --extension -xt --exclude-tools \
        --fork --mode --model --models -n --name --prompt-template --provider --session \
        --session-dir --session-id --skill --system-prompt --theme --thinking -t --tools \
        --tui-mode --use-theme",
    optional: "",
    variadic: "",
    clusters: false,
    batch: "auth config install list mcp remove uninstall update \
        --export -h --help --list-models --mode=json --mode=rpc -p --print -v --version",
    first_start: "-c --continue --fork -n --name -r --resume --session --session-id",
};
