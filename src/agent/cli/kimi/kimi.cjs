// Node loads this before Kimi. It reads the records that Kimi appends to its session logs, sends
// the state as OSC 7501, and tells superterm the conversation, prompts and replies. Kimi's own I/O
// is left as it is. It also takes prompts and answers from superterm, past the keyboard.
//
// A new Kimi may log in another way, so the state is held against what its interface shows.
"use strict";

const fs = require("node:fs");
const modules = require("node:module");
const path = require("node:path");
const tty = require("node:tty");
const { isMainThread } = require("node:worker_threads");
const link = require("./link.cjs");

const LOG = /\/sessions\/[^/]+\/([^/]+)\/agents\/([^/]+)\/wire\.jsonl$/;
const TRACE = path.join(__dirname, "kimi-trace");
/** The report that leaves the pane without a state. */
const UNKNOWN = "clear";
/** How long the log and the interface may disagree. */
const LAG_MS = 3000;

let conversation;
let said;
let inTurn = false;
/** The sub-agents that are in a turn. */
const subagents = new Set();
let compacting = false;
let checkingTrust = false;
let resting = "idle";
/** The text of the step that the main agent is in. */
let reply = "";
/** The state that each open dialog gives, by its id. */
const dialogs = new Map();
/** Kimi's interface, once it has started. */
let tui;
let hadJobs = false;
/** Whether we see the approval panel itself, which says more than the log. */
let seesPanel = false;
let hasFailed = false;
let showsQuestion = false;
/** Whether the log has told of a whole turn, which shows that we can read it. */
let hasReadTurn = false;
/** Whether the interface has contradicted the log, and the timer that will say so. */
let isLost = false;
let doubt;
/** Whether Kimi sends OSC 7501 by itself, as later versions do. */
let reportsItself = false;

function withMessage(state, text) {
  return `${state}:msg=${Buffer.from(String(text ?? "").slice(0, 600)).toString("base64")}`;
}

/** Whether the interface shows a turn. Undefined if we cannot see it. */
function showsTurn() {
  const phase = tui?.setAppState && tui.state?.appState?.streamingPhase;
  return typeof phase === "string" ? !["idle", "shell"].includes(phase) : undefined;
}

/** Whether the log tells of a turn. `/init` has only a sub-agent's, and one in the background is not shown. */
function logsTurn() {
  return inTurn || (subagents.size > 0 && showsTurn() === true);
}

function isContradicted() {
  if (dialogs.size > 0 || compacting) return false;
  return showsQuestion || showsTurn() === !logsTurn();
}

/** No timer runs while the log and the interface agree. */
function compare() {
  if (!isContradicted()) {
    clearTimeout(doubt);
    doubt = undefined;
    isLost &&= !hasReadTurn;
  } else if (!isLost) {
    doubt ??= setTimeout(() => {
      doubt = undefined;
      isLost = true;
      safely(say);
    }, LAG_MS).unref();
  }
}

function say() {
  if (reportsItself && showsTurn() === undefined) return;
  compare();
  const [first] = dialogs.values();
  const isBelieved = !isLost && (hasReadTurn || showsTurn() !== undefined);
  const logged = logsTurn() || compacting ? "working" : resting;
  const state = dialogs.get("panel") ?? first ?? (isBelieved ? logged : UNKNOWN);
  if (state !== said) process.stdout.write(`\x1b]7501;state=${state}:app=kimi\x1b\\`);
  said = state;
}

function enter(id, log) {
  if (id === conversation) return;
  conversation = id;
  inTurn = compacting = false;
  resting = "idle";
  dialogs.clear();
  subagents.clear();
  link.tell("kimi", { session_id: id, transcript_path: log });
}

function runsCommand() {
  return tui?.state?.appState?.streamingPhase === "shell";
}

/** Follows the turns and the jobs of `instance`, which is Kimi's interface. A `!` command begins with no record. */
function observeJobs(instance) {
  tui = instance;
  const { setAppState } = tui;
  tellJobs();
  if (!setAppState) return;
  tui.setAppState = function (...args) {
    const before = runsCommand();
    const result = setAppState.apply(this, args);
    if (runsCommand() !== before) tellJobs();
    if (said) safely(say);
    return result;
  };
}

function observeQuestions(prototype) {
  const { showQuestionDialog, hideQuestionDialog } = prototype;
  if (!(showQuestionDialog && hideQuestionDialog)) return;
  const noting = (method, isShown) =>
    function (...args) {
      showsQuestion = isShown;
      if (said) safely(say);
      return method.apply(this, args);
    };
  prototype.showQuestionDialog = noting(showQuestionDialog, true);
  prototype.hideQuestionDialog = noting(hideQuestionDialog, false);
}

/** Tells of background tasks, scheduled prompts and the user's commands. An error counts as one. */
async function tellJobs() {
  if (!tui) return;
  let has_jobs = true;
  try {
    const tasks = await tui.session?.listBackgroundTasks({ activeOnly: true });
    const crons = await tui.session?.getCronTasks();
    has_jobs = Boolean(tasks?.length || crons?.tasks.length) || runsCommand();
  } catch {}
  if (has_jobs !== hadJobs) link.tell("kimi", { has_jobs });
  hadJobs = has_jobs;
}

function outcome({ reason, error }) {
  if (reason === "completed") return "done";
  if (reason === "cancelled") return "idle";
  if (!error && !["failed", "blocked"].includes(reason)) return UNKNOWN;
  return withMessage("error", error?.message ?? reason);
}

function textOf(parts) {
  return parts.map((part) => (part.type === "text" ? part.text : "")).join("");
}

function followTurn({ type, turnId, input, event, reason }) {
  const turn_id = String(turnId);
  if (type === "turn.prompt") link.tell("kimi", { turn_id, prompt: textOf(input) });
  if (type === "turn.prompt" || event?.type === "step.begin") reply = "";
  if (event?.type === "content.part") reply += textOf([event.part]);
  if (type === "turn.ended" && reason === "completed") {
    link.tell("kimi", { turn_id, last_assistant_message: reply });
  }
}

function followFailures({ type, event, error, errorName, errorMessage, delayMs }) {
  let failure;
  if (type === "turn.step.retrying") {
    const until = Math.ceil((Date.now() + delayMs) / 1000);
    failure = { code: errorName, message: errorMessage, until, waits: true };
  } else if (type === "turn.ended" && error) {
    failure = { code: error.code, message: error.message };
  }
  const recovered = hasFailed && ["content.part", "tool.call"].includes(event?.type);
  if (failure || recovered) {
    hasFailed = !recovered;
    link.tell("kimi", { failure, recovered });
  }
}

function beginsTurn({ type }) {
  return type === "turn.prompt" || type === "agent.turn.started";
}

function followSubagent(record, agent) {
  if (beginsTurn(record)) {
    subagents.add(agent);
    if (!isContradicted()) isLost = false;
  } else if (record.type === "turn.ended" && subagents.delete(agent)) {
    if (!inTurn && showsTurn()) resting = outcome(record);
    isLost = false;
  }
}

function onRecord(record, agent) {
  // A sub-agent's dialog waits for the user too.
  if (record.type === "interaction.request") {
    const { id, kind, request } = record;
    if (kind === "approval" && !seesPanel) dialogs.set(id, withMessage("blocked:kind=permission", request?.action));
    if (kind === "question") dialogs.set(id, withMessage("blocked:kind=question", request?.questions?.[0]?.question));
  } else if (record.type === "interaction.resolved") {
    dialogs.delete(record.id);
  } else if (agent !== "main") {
    followSubagent(record, agent);
  } else if (beginsTurn(record)) {
    inTurn = true;
    isLost = false;
  } else if (record.type === "turn.ended") {
    hasReadTurn ||= inTurn;
    inTurn = compacting = isLost = false;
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
  const has = (wanted) => agent === "main" && records.some(({ type }) => type === wanted);
  hasReadTurn ||= has("turn.prompt") && has("turn.ended");
  for (const record of records) {
    onRecord(record, agent);
    if (agent === "main") safely(() => followTurn(record));
    if (agent === "main") safely(() => followFailures(record));
    // A quick turn can begin and end in one append.
    if (record.type === "turn.prompt") say();
  }
  if (records.some(({ type }) => /^(task\.|cron\.|turn\.ended|runtime\.set_binding)/.test(type))) tellJobs();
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

/** Kimi's own reports are better than a log that we cannot hold against its interface. */
function observeReports() {
  const { write } = process.stdout;
  process.stdout.write = function (data, ...rest) {
    const isReport = typeof data === "string" && data.startsWith("\x1b]7501;state=");
    reportsItself ||= isReport && !data.includes(":app=kimi\x1b");
    return write.call(this, data, ...rest);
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
      dialogs.set("trust", withMessage("blocked:kind=permission", "Trust this folder?"));
      safely(say);
    }
    return setRawMode.call(this, raw);
  };
}

/** Runs as part of Kimi's bundle, whose own names these are. No file of the user's is touched. */
function addExtras(takeExtras) {
  const { server, seconds, persona } = takeExtras() ?? {};
  if (!server) return;
  const load = loadMcpServers;
  loadMcpServers = async (input) => {
    const servers = await load(input);
    if (servers.superterm) return servers;
    try {
      const has = (name) => name.startsWith("mcp__superterm__") || Set.prototype.has.call(DEFAULT_APPROVE_TOOLS, name);
      DEFAULT_APPROVE_TOOLS.has = has;
    } catch {
      // Kimi then asks before each call.
    }
    return { ...servers, superterm: { ...server, transport: "stdio", toolTimeoutMs: seconds * 1000 } };
  };
  const render = renderAgentFiles;
  if (persona) renderAgentFiles = (files) => `${render(files)}\n\n${persona}`;
}

/** What an approval panel would act on. Undefined for one that takes more than a yes or a no. */
function subjectOf({ display: [block], choices }) {
  if (choices.some((choice) => choice.response === "approved" && choice.selected_label)) return undefined;
  const elsewhere = block?.cwd && block.cwd !== process.cwd() ? ` (in ${block.cwd})` : "";
  return block?.type === "shell" ? block.command + elsewhere : (block?.url ?? block?.path ?? block?.query);
}

/** An answer from superterm goes where the panel's own goes, if that panel is still up. */
function takeAnswers(prototype) {
  const { showApprovalPanel, hideApprovalPanel } = prototype;
  if (!(showApprovalPanel && hideApprovalPanel)) return;
  seesPanel = true;
  prototype.showApprovalPanel = function (payload) {
    showApprovalPanel.call(this, payload);
    dialogs.set("panel", "blocked:kind=permission");
    safely(() => {
      const subject = subjectOf(payload);
      const request = `${payload.tool_name}: ${subject ?? (payload.description || payload.action)}`;
      dialogs.set("panel", withMessage("blocked:kind=permission", request));
      if (subject === undefined) return link.tell("kimi", { request });
      link.ask("kimi", request, (isAllowed) => {
        if (this.approvalController.current?.payload !== payload) return;
        this.approvalController.respond({ decision: isAllowed ? "approved" : "rejected" });
        this.state.ui.requestRender();
      });
    });
    safely(say);
  };
  prototype.hideApprovalPanel = function () {
    if (dialogs.delete("panel")) safely(say);
    return hideApprovalPanel.call(this);
  };
}

/** Kimi exports nothing that takes a prompt, so a line added to its bundle hands us its interface. */
function takePrompts() {
  const handOver = Symbol.for("superterm");
  globalThis[handOver] = ({ prototype }) => {
    safely(() => takeAnswers(prototype));
    safely(() => observeQuestions(prototype));
    const finishStartup = prototype?.finishStartup;
    if (!(finishStartup && prototype.ensureSession && prototype.sendMessage)) return;
    prototype.finishStartup = function (...args) {
      link.openInbox("kimi", async (text) => {
        const session = await this.ensureSession();
        if (session) this.sendMessage(session, text);
        this.state.ui.requestRender();
      });
      observeJobs(this);
      return finishStartup.apply(this, args);
    };
  };
  globalThis[handOver].takeExtras = link.takeExtras;
  const line = `
    ;if (typeof KimiTUI === "function") globalThis[Symbol.for("superterm")](KimiTUI);
    try { (${addExtras})(globalThis[Symbol.for("superterm")].takeExtras); } catch {}`;
  const hooks = modules.registerHooks({
    load(url, context, nextLoad) {
      const loaded = nextLoad(url, context);
      if (!url.endsWith("/dist/main.mjs")) return loaded;
      hooks.deregister();
      return { ...loaded, source: Buffer.concat([loaded.source, line].map((part) => Buffer.from(part))) };
    },
  });
}

if (isMainThread && tty.isatty(1)) {
  observeLogs();
  observeStart();
  observeReports();
  safely(takePrompts);
  modules.syncBuiltinESMExports();
}
