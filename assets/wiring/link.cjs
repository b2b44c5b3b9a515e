// How the scripts inside Kimi and Pi talk to superterm: the same hook events and inbox as Claude Code.
"use strict";

const { execFile, spawnSync } = require("node:child_process");
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");

/** Waits for the hook, so that superterm has the event before the state that follows it. */
function tell(agent, event) {
  spawnSync(path.join(__dirname, "hook"), [agent], { input: JSON.stringify(event), timeout: 10000 });
}

/**
 * Tells superterm what a dialog asks, and calls `take` with whether the user allows it there. Only
 * this process hears the answer. The hook leaves without one when the dialog has gone.
 */
function ask(agent, request, take) {
  const hook = execFile(path.join(__dirname, "approve"), [agent], (_error, output) => {
    try {
      take(JSON.parse(output).hookSpecificOutput.decision.behavior === "allow");
    } catch {
      // The dialog is answered in the pane.
    }
  });
  hook.stdin?.on("error", () => {}).end(JSON.stringify({ request }));
}

/** Gives each prompt that superterm posts to `take`. Only the user can enter this directory. */
function openInbox(agent, take) {
  if (fs.existsSync(path.join(__dirname, "event"))) return openPipe(agent, take);
  const inbox = path.join(__dirname, `${process.pid}.in`);
  fs.rmSync(inbox, { force: true });
  const server = net.createServer(async (socket) => {
    try {
      await take(JSON.parse(Buffer.concat(await socket.toArray())).message.content);
    } catch {
      // superterm reports a prompt that no turn confirms.
    }
  });
  server.on("error", () => {});
  return server.listen(inbox, () => tell(agent, { inbox })).unref();
}

/** The inbox on a host, where a shell posts the prompts, one to a line. */
function openPipe(agent, take) {
  const inbox = path.join(__dirname, `agent-${process.env.SUPERTERM_AGENT}`, "inbox");
  spawnSync("mkfifo", [inbox]);
  const fd = fs.openSync(inbox, fs.constants.O_RDWR | fs.constants.O_NONBLOCK);
  const pipe = new net.Socket({ fd, writable: false }).unref();
  let unfinished = "";
  pipe.setEncoding("utf8").on("error", () => {});
  pipe.on("data", async (text) => {
    const lines = (unfinished + text).split("\n");
    unfinished = lines.pop();
    try {
      for (const line of lines) await take(JSON.parse(line).message.content);
    } catch {
      // superterm reports a prompt that no turn confirms.
    }
  });
  tell(agent, { inbox });
  return { close: () => pipe.destroy() };
}

/** The MCP server and the persona for this launch, if any. An agent that it starts gets neither. */
function takeExtras() {
  const key = Symbol.for("superterm.extras");
  // Kept for Pi's /reload, which loads this file anew.
  globalThis[key] ??= JSON.parse(process.env.SUPERTERM_EXTRAS ?? "null");
  delete process.env.SUPERTERM_EXTRAS;
  if (!globalThis[key]) return undefined;
  const { command, seconds, persona } = globalThis[key];
  const text = persona ? fs.readFileSync(path.join(__dirname, "persona.md"), "utf8") : "";
  return { server: { command, args: ["mcp"] }, seconds, persona: text };
}

module.exports = { tell, ask, openInbox, takeExtras };
