//! `schema` and `completions`. `tests/contracts/test_schema.py` has the schema's content.

use std::fs;
use std::process::Command;

use crate::support::Project;

#[test]
fn init_points_editors_at_the_schema_that_the_program_prints() {
    let project = Project::empty();
    let printed = project.call(&["schema"]).exits(0).stdout;
    assert_eq!(printed, include_str!("../../../shared/config/erpsync.schema.json"));
    assert_eq!(project.json(&["schema"])["title"], "erpsync configuration");

    fs::create_dir(project.path("sync")).unwrap();
    for file in ["sync/first.yaml", "sync/second.yaml"] {
        assert_eq!(project.call(&["init", file]).exits(0).stderr, "");
        let text = fs::read_to_string(project.path(file)).unwrap();
        let named = text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
        assert_eq!(fs::read_to_string(project.path("sync").join(named)).unwrap(), printed);
    }
}

#[test]
fn each_shell_gets_a_script_and_no_data_folder_appears() {
    let project = Project::empty();
    let marks = [
        ("bash", "complete -F"),
        ("zsh", "#compdef erpsync"),
        ("fish", "complete -c erpsync"),
        ("PowerShell", "Register-ArgumentCompleter"),
        ("elvish", "edit:completion:arg-completer[erpsync]"),
    ];
    for (shell, mark) in marks {
        let script = project.call(&["completions", shell]).exits(0).prints(&[mark, "allow-deletes"]).stdout;
        assert_eq!(project.json(&["completions", shell])["script"], script);
    }
    project.call(&["completions", "tcsh"]).exits(2).tells(&["bash"]);
    assert_eq!(fs::read_dir(project.path(".")).unwrap().count(), 0);
}

#[test]
fn bash_completes_commands_flags_and_choices() {
    // Calls the function that the script has registered, as readline does.
    let press_tab = r#"source erpsync.bash
        [[ $(complete -p erpsync) =~ -F\ ([^ ]+) ]]
        COMP_WORDS=(erpsync "$@") COMP_CWORD=$#
        "${BASH_REMATCH[1]}" erpsync "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"
        echo "${COMPREPLY[*]}""#;
    let project = Project::empty();
    project.write("erpsync.bash", project.call(&["completions", "bash"]).exits(0).stdout);
    let cases = [
        ("rollb", "rollback"),
        ("queue ret", "retry"),
        ("webhooks assume-live --part", "--partition"),
        ("run items --allow", "--allow-deletes"),
        ("init --fr", "--from"),
        ("run --type f", "full"),
    ];
    for (typed, completed) in cases {
        let mut bash = Command::new("bash");
        let ended = bash.current_dir(project.path(".")).args(["-c", press_tab, "bash"]).args(typed.split(' ')).output();
        let ended = ended.expect("bash starts");
        assert_eq!(String::from_utf8_lossy(&ended.stdout).trim(), completed, "{typed}: {ended:?}");
    }
}
