//! `nodegate completions`: shell completion.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Answer, Cli, output};

/// Print a script that completes commands and flags in a shell
#[derive(Args)]
#[command(after_help = "\
Examples:
  source <(nodegate completions bash)
  nodegate completions zsh >\"${fpath[1]}/_nodegate\"
  nodegate completions fish >~/.config/fish/completions/nodegate.fish")]
pub struct Arguments {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(arguments: &Arguments) -> Answer {
    // clap_complete panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(
        arguments.shell,
        &mut Cli::command(),
        "nodegate",
        &mut script,
    );
    output::line(String::from_utf8_lossy(&script).trim_end());
    Ok(true)
}
