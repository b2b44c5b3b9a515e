// Tells superterm Pi's conversation, prompts and replies, and takes prompts from it. Pi reports its
// state by itself.
import { randomUUID } from "node:crypto";
import link from "./link.cjs";

function textOf({ content }) {
  if (typeof content === "string") return content;
  return content.map((part) => (part.type === "text" ? part.text : "")).join("");
}

export default function (pi) {
  let inbox;
  /** Pi has no name for the stretch from a prompt to its reply. */
  let turn;

  const { server, seconds, persona } = link.takeExtras() ?? {};
  if (server) pi.registerMcpServer?.("superterm", { ...server, exposure: "direct", timeout: seconds });
  if (persona) {
    pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: `${systemPrompt}\n\n${persona}` }));
  }

  pi.on("session_start", (_event, { mode, sessionManager }) => {
    if (mode !== "tui") return;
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
