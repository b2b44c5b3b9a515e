
// Moves a long command to the background when a message waits for the model. This file is appended
// to run.js, so that Pi loads one extension.

const PAUSE_MS = 100;

const textResult = (text) => ({ content: [{ type: "text", text }], details: undefined });
const textIn = (result) => result.content.map((part) => part.text ?? "").join("");

class Background {
  // By id. A command stays until the model has seen its end.
  #commands = new Map();
  #lastId = 0;
  #context;

  constructor(pi) {
    pi.on("session_start", (_event, context) => void (this.#context = context));
  }

  // Pi's bash tool, with commands that can move.
  wrap(tool) {
    return { ...tool, execute: (...rest) => this.#run(tool, ...rest) };
  }

  registerTools(pi) {
    const id = { type: "integer", description: "The id that the bash tool gave" };
    const timeout = { type: "number", description: "The most seconds to wait; 0 only reads the output" };
    const register = (name, description, properties, execute) => {
      const parameters = { type: "object", required: ["id"], properties };
      pi.registerTool({ name, label: name, description, parameters, execute });
    };
    register(
      "bash_wait",
      "Waits for a command that has moved to the background, and gives its output.",
      { id, timeout },
      (_call, input, signal) => this.#wait(input.id, input.timeout ?? Infinity, signal),
    );
    register("bash_stop", "Ends a command that has moved to the background.", { id }, async (_call, input) => {
      const command = this.#find(input.id);
      command.stopper.abort();
      return textResult(await this.#take(input.id).then(textIn, (error) => error.message));
    });
  }

  async #run(tool, call, input, signal, onUpdate, context) {
    const command = { began: performance.now(), stopper: new AbortController(), output: "" };
    const stop = () => command.stopper.abort();
    if (signal?.aborted) stop();
    signal?.addEventListener("abort", stop);
    const update = (partial) => {
      command.output = textIn(partial);
      if (!command.id) onUpdate?.(partial);
    };
    command.result = tool.execute(call, input, command.stopper.signal, update, context);
    const end = () => {
      command.hasEnded = true;
      if (command.id) this.#tell();
    };
    command.end = command.result.then(end, end);

    await this.#until(command, () => this.#mustMakeWay(command));
    signal?.removeEventListener("abort", stop);
    if (command.hasEnded) return command.result;
    command.id = ++this.#lastId;
    this.#commands.set(command.id, command);
    this.#tell();
    return this.#madeWay(command);
  }

  async #wait(id, seconds, signal) {
    const command = this.#find(id);
    const deadline = performance.now() + seconds * 1000;
    await this.#until(command, () => signal?.aborted || performance.now() >= deadline || this.#mustMakeWay(command));
    if (command.hasEnded) return this.#take(id);
    if (this.#mustMakeWay(command)) return this.#madeWay(command);
    return textResult(`${command.output}\nThe command still runs.`);
  }

  // Waits until the command has ended, or `isOver` holds.
  #until(command, isOver) {
    let timer;
    const over = new Promise((done) => (timer = setInterval(() => isOver() && done(), PAUSE_MS)));
    return Promise.race([command.end, over]).finally(() => clearInterval(timer));
  }

  #mustMakeWay(command) {
    return performance.now() - command.began > run.longCommandMs && this.#context.hasPendingMessages();
  }

  #madeWay({ id, output }) {
    return textResult(
      `${output}\nThe command goes on in the background with the id ${id}, because the user has sent a message. ` +
        "Get its result with bash_wait, or end it with bash_stop. Do not run it again.",
    );
  }

  #find(id) {
    const command = this.#commands.get(id);
    if (!command) throw new Error(`No command has the id ${id}. The ids are [${[...this.#commands.keys()]}].`);
    return command;
  }

  #take(id) {
    const { result } = this.#find(id);
    this.#commands.delete(id);
    this.#tell();
    return result;
  }

  #tell() {
    const unseen = [...this.#commands.values()].filter((command) => command.hasEnded).length;
    tell(this.#context, "background", { running: this.#commands.size - unseen, unseen });
  }
}
