//! Setting GitHub up, and seeing it fail, on a screen of 80x24.

use super::{APP, Team};
use crate::support::github::{TOKEN, now};
use crate::support::until;

#[test]
fn it_is_set_up_by_keys_and_its_trouble_and_held_requests_show() {
    let team = Team::new();
    let (bench, app) = (&team.bench, team.app());
    team.github.repository("acme/site");
    team.github.world().permissions.insert("ana".into(), "write");
    team.configure(&[], "");
    bench.run(&["super", "set", "allow", ""]);
    let screen = bench.attach();
    let down = |rows: usize, key: &str| screen.send(format!("g{}{key}", "j".repeat(rows)));
    let (allow, token, repositories, connection) = (16, 21, 22, 27);
    screen.prefix("U");
    screen.see("Health");
    screen.send("5");
    screen.see("alone");
    down(connection, "\r");
    screen.see("not ready");
    screen.see("auth login");

    down(token, "\r");
    screen.see("GitHub token");
    screen.enter(TOKEN);
    screen.see("The token is saved");
    screen.lose("not ready");
    down(repositories, "p");
    screen.see("acme/site");
    screen.send("\r");
    screen.see("[x]");
    screen.send("\x1b");
    screen.lose("Enter tick");
    until("it is saved", || bench.read(bench.config_file()).contains(APP));
    // On a lower screen, the findings begin below the last line.
    screen.resize(80, 16);
    down(connection, "\r");
    screen.see("github.writers on");
    screen.resize(80, 24);

    down(allow, "p");
    screen.see("kit (the token's account)");
    screen.enter("github:ana");
    until("it is saved", || bench.read(bench.config_file()).contains("github:ana"));
    screen.send("\x1b");
    screen.lose("Enter tick");
    down(connection, "\r");
    screen.see("work is taken from github:ana");

    screen.send("1");
    screen.see("○ off");
    screen.send("\r");
    screen.see("● Sup on");
    team.wait_for_polling(&[APP]);
    team.github.world().token = "renewed-dummy-token".into();
    screen.see("Trouble");
    screen.see("acme/app: the token from secrets.toml is wrong");
    team.github.world().token = TOKEN.into();
    screen.lose("Trouble");

    bench.run(&["super", "off"]);
    app.issue("ana", "@kit HELLO");
    let written = now();
    until("its second is over", || now() > written);
    bench.run(&["super", "on"]);
    screen.see("held");
    assert!(app.replies().is_empty());
    screen.send("gs");
    app.reply(1);
    assert!(!screen.output().contains(TOKEN));
}
