// Node loads this before Kimi. It reads the records that Kimi appends to its session logs, sends
// the state as OSC 7501, and tells superterm the conversation. Kimi's own I/O is left as it is.
"use strict";

const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const tty = require("node:tty");
const { isMainThread } = require("node:worker_threads");

const LOG = /\/sessions\/[^/]+\/([^/]+)\/agents\/([^/]+)\/wire\.jsonl$/;
const TRACE = path.join(__dirname, "kimi-trace");

let conversation;
let said;
let inTurn = false;
let compacting = false;
let checkingTrust = false;
let resting = "idle";
/** The kind of each dialog that is open, by its id. */
const dialogs = new Map();

function say() {
  const [dialog] = dialogs.values();
  const state = dialog ? `blocked:kind=${dialog}` : inTurn || compacting ? "working" : resting;
  if (state !== said) process.stdout.write(`\x1b]7501;state=${state}:app=kimi\x1b\\`);
  said = state;
}

function enter(id, log) {
  if (id === conversation) return;
  conversation = id;
  inTurn = compacting = false;
  resting = "idle";
  dialogs.clear();
  const input = JSON.stringify({ session_id: id, transcript_path: log });
  spawnSync(path.join(__dirname, "hook"), ["kimi"], { input, timeout: 2000 });
}

function outcome({ reason, error }) {
  if (reason === "completed") return "done";
  if (reason === "cancelled") return "idle";
  const cause = String(error?.message ?? reason).slice(0, 200);
  return `error:msg=${Buffer.from(cause).toString("base64")}`;
}

function onRecord(record, isMain) {
  // A sub-agent's dialog waits for the user too, but its turns are not the pane's.
  if (record.type === "interaction.request") {
    if (record.kind === "approval") dialogs.set(record.id, "permission");
    if (record.kind === "question") dialogs.set(record.id, "question");
  } else if (record.type === "interaction.resolved") {
    dialogs.delete(record.id);
  } else if (!isMain) {
    return;
  } else if (record.type === "turn.prompt" || record.type === "agent.turn.started") {
    inTurn = true;
  } else if (record.type === "turn.ended") {
    inTurn = compacting = false;
    resting = outcome(record);
    if (record.reason !== "completed") dialogs.clear();
  } else if (record.type?.startsWith("full_compaction.")) {
    compacting = record.type === "full_compaction.begin";
  }
}

function onAppend(id, agent, log, data) {
  const lines = Buffer.from(data).toString().split("\n");
  const records = lines.filter(Boolean).map((line) => JSON.parse(line));
  // /fork writes a copy of the history and stays where it is.
  if (records.some(({ type }) => type === "forked")) return;
  const begins = ({ type }) => type === "runtime.set_binding" || type === "turn.prompt";
  if (agent === "main" && records.some(begins)) enter(id, log);
  if (id !== conversation) return;
  for (const record of records) onRecord(record, agent === "main");
  say();
}

function onTrace(line) {
  leaveEnvironment();
  if (line.includes("trustPrompt:")) {
    checkingTrust = line.includes(":begin");
    dialogs.delete("trust");
  }
  if (line.includes("finishStartup:end")) say();
}

/** Kimi is running, so no launcher stands between us and it, and its children need none of this. */
function leaveEnvironment() {
  const { env } = process;
  if (env.KIMI_STARTUP_TRACE_LOG === TRACE) {
    delete env.KIMI_STARTUP_TRACE;
    delete env.KIMI_STARTUP_TRACE_LOG;
  }
  const options = env.NODE_OPTIONS?.replace(/ --require "(?:[^"\\]|\\.)*\/kimi\.cjs"/, "");
  if (options) env.NODE_OPTIONS = options;
  else delete env.NODE_OPTIONS;
}

/** A record that we do not understand must never fail Kimi's own write. */
function safely(action) {
  try {
    action();
  } catch {}
}

function observeLogs() {
  const { open } = fs.promises;
  fs.promises.open = async function (file, flags, ...rest) {
    const handle = await open.call(this, file, flags, ...rest);
    const [, id, agent] = (typeof file === "string" && LOG.exec(file)) || [];
    if (!id) return handle;
    leaveEnvironment();
    if (flags === "a") {
      const { writeFile } = handle;
      handle.writeFile = async function (data, ...options) {
        await writeFile.call(this, data, ...options);
        safely(() => onAppend(id, agent, file, data));
      };
    } else if (flags === "r" && agent === "main" && !inTurn) {
      // Kimi streams a log only to resume it.
      safely(() => enter(id, file));
      if (said) safely(say);
    }
    return handle;
  };
}

/** No log exists before the first prompt. Kimi's start-up trace says when it is ready. */
function observeStart() {
  const { KIMI_STARTUP_TRACE, KIMI_STARTUP_TRACE_LOG } = process.env;
  const userIsTracing = KIMI_STARTUP_TRACE && KIMI_STARTUP_TRACE_LOG !== TRACE;
  if (userIsTracing) return;
  Object.assign(process.env, { KIMI_STARTUP_TRACE: "1", KIMI_STARTUP_TRACE_LOG: TRACE });
  const { appendFileSync } = fs;
  fs.appendFileSync = function (file, data, ...rest) {
    if (file !== TRACE) return appendFileSync.call(this, file, data, ...rest);
    safely(() => onTrace(String(data)));
  };

  // Kimi takes the keyboard during the trust check only if it has to ask.
  const { prototype } = tty.ReadStream;
  const { setRawMode } = prototype;
  prototype.setRawMode = function (raw) {
    if (raw && checkingTrust) {
      dialogs.set("trust", "permission");
      safely(say);
    }
    return setRawMode.call(this, raw);
  };
}

if (isMainThread && tty.isatty(1)) {
  observeLogs();
  observeStart();
  require("node:module").syncBuiltinESMExports();
}
