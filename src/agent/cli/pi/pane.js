// Tells superterm Pi's conversation, prompts, replies and failures, and takes prompts and answers
// from it. Pi reports its state by itself.
import { randomUUID } from "node:crypto";
import link from "./link.cjs";

function textOf({ content }) {
  if (typeof content === "string") return content;
  return content.map((part) => (part.type === "text" ? part.text : "")).join("");
}

/** When a limit is reset, in seconds since 1970. Pi keeps nothing of an error but its text. */
function resetIn(message) {
  const [, minutes] = /Try again in ~(\d+) min/.exec(message) ?? [];
  // Pi rounds to the nearest minute.
  if (minutes) return Math.ceil(Date.now() / 1000 + minutes * 60 + 30);
  return Number(/"resets_at":\s*(\d+)/.exec(message)?.[1]) || undefined;
}

const TAKES_ANSWERS = Symbol.for("superterm.answers");

/** Pi's approvals are its extensions' confirm dialogs, and all extensions share one `ui`. */
function takeAnswers(ui) {
  const { confirm } = ui;
  if (!confirm || confirm[TAKES_ANSWERS]) return;
  ui.confirm = async (title, message, options) => {
    const answered = new AbortController();
    const signal = AbortSignal.any([answered.signal, options?.signal].filter(Boolean));
    const dialog = confirm(title, message, { ...options, signal });
    link.ask("pi", `${title} ${message ?? ""}`, (isAllowed) => answered.abort(isAllowed));
    const isConfirmed = await dialog;
    return answered.signal.aborted ? answered.signal.reason === true : isConfirmed;
  };
  ui.confirm[TAKES_ANSWERS] = true;
}

export default function (pi) {
  let inbox;
  /** Pi has no name for the stretch from a prompt to its reply. */
  let turn;
  let hasFailed = false;

  const { server, seconds, persona } = link.takeExtras() ?? {};
  if (server) pi.registerMcpServer?.("superterm", { ...server, exposure: "direct", timeout: seconds });
  if (persona) {
    pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: `${systemPrompt}\n\n${persona}` }));
  }

  pi.on("session_start", (_event, { mode, sessionManager, ui }) => {
    if (mode !== "tui") return;
    takeAnswers(ui);
    link.tell("pi", {
      session_id: sessionManager.getSessionId(),
      transcript_path: sessionManager.getSessionFile(),
    });
    inbox ??= link.openInbox("pi", (text) => pi.sendUserMessage(text, { deliverAs: "followUp" }));
  });

  pi.on("session_shutdown", () => {
    inbox?.close();
    inbox = undefined;
  });

  pi.on("message_end", ({ message }) => {
    if (!inbox) return;
    if (message.stopReason === "error") {
      const text = message.errorMessage ?? "";
      link.tell("pi", { failure: { message: text, until: resetIn(text) } });
    } else if (hasFailed) {
      link.tell("pi", { recovered: true });
    }
    hasFailed = message.stopReason === "error";
    if (message.role === "user") {
      turn ??= randomUUID();
      link.tell("pi", { turn_id: turn, prompt: textOf(message) });
    } else if (message.role === "assistant" && ["stop", "length"].includes(message.stopReason)) {
      link.tell("pi", { turn_id: turn, last_assistant_message: textOf(message) });
      turn = undefined;
    }
  });

  pi.on("agent_settled", () => {
    turn = undefined;
  });
}
