// Tells superterm which conversation Pi is in. Pi reports its state by itself.
import { spawnSync } from "node:child_process";

export default function (pi) {
  pi.on("session_start", (_event, { mode, sessionManager }) => {
    if (mode !== "tui") return;
    const input = JSON.stringify({
      session_id: sessionManager.getSessionId(),
      transcript_path: sessionManager.getSessionFile(),
    });
    spawnSync(`${process.env.SUPERTERM_WIRING}/hook`, ["pi"], { input, timeout: 2000 });
  });
}
