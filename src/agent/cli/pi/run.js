// Holds a headless Pi to its permission. SUPERTERM_PI_RUN names a JSON file with:
//   permission     "read-only", "workspace" or "full"
//   writable       the real paths that may be written without approval
//   scratch        the commands' TMPDIR
//   tools          the command that reads and writes files under the run's policy; null on a host
//   shell          a bash for commands; null on a host
//   confined       whether that bash is confined, so that a command needs no approval
//   longCommandMs  the age from which a command makes way for a message
//   servers        the MCP servers to add, by name
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import fs from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";
import {
  createBashTool,
  createBashToolDefinition,
  createEditTool,
  createFindTool,
  createGrepTool,
  createLsTool,
  createMcpExtension,
  createReadTool,
  createWriteTool,
} from "@earendil-works/pi-coding-agent";

const run = JSON.parse(readFileSync(process.env.SUPERTERM_PI_RUN, "utf8"));
const cwd = process.cwd();

const IMAGES = [
  ["image/png", /^\x89PNG/],
  ["image/jpeg", /^\xff\xd8\xff/],
  ["image/gif", /^GIF8[79]a/],
  ["image/webp", /^RIFF.{4}WEBP/s],
  ["image/bmp", /^BM.{4}\0{4}/s],
];

export default async function (pi) {
  // Pi saves a long output in its TMPDIR, for the model to read from there.
  if (run.tools) process.env.TMPDIR = run.scratch;
  if (run.tools) holdReading(pi);
  if (run.permission === "workspace") holdWriting(pi);
  if (run.permission === "full") replaceShell(pi);
  tellRefusals(pi);

  const servers = Object.entries(run.servers);
  if (servers.length > 0 && run.permission !== "full") {
    // Pi's own MCP extension would also start the user's servers.
    await createMcpExtension({ loadConfig: () => ({ servers: [], errors: [] }) })(pi);
  }
  for (const [name, server] of servers) {
    // Pi would expand `$NAME` in a value, and run one that begins with `!`.
    for (const [key, value] of Object.entries(server.env)) server.env[key] = value.replace(/\$|^!/g, "$$$&");
    pi.registerMcpServer(name, server);
  }

  // Pi refuses a flag that nobody registered, so it cannot run without all of the above.
  pi.registerFlag("superterm-run", { type: "boolean", description: "Set by superterm" });
}

// Sends superterm a status, which is how an extension reaches it without a question.
function tell(context, subject, value) {
  context.ui.setStatus(`superterm ${subject}`, JSON.stringify(value));
}

// Pi keeps only the text of an error, which need not say when a limit is reset.
function tellRefusals(pi) {
  pi.on("after_provider_response", ({ status, headers }, context) => {
    if (status >= 400) tell(context, "refusal", { headers });
  });
  // Over a WebSocket, the refusal is an event.
  pi.on("provider_stream_event", ({ data }, context) => {
    if (data?.type === "error") tell(context, "refusal", { headers: data.headers, resetsAt: data.error?.resets_at });
  });
}

// A shell that an extension of the user's has put in the place of Pi's is left alone.
function replaceShell(pi) {
  const background = new Background(pi);
  pi.on("session_start", () => {
    if (pi.getAllTools().find(({ name }) => name === "bash")?.sourceInfo.source !== "builtin") return;
    const settings = pi.getSettings();
    const shellPath = settings.shellPath?.replace(/^~(?=\/)/, homedir());
    const options = { shellPath, commandPrefix: settings.shellCommandPrefix };
    pi.registerTool(background.wrap(createBashToolDefinition(cwd, options)));
    background.registerTools(pi);
  });
}

// Calls one of superterm's tools, and gives the bytes of its result.
function call(tool, input, signal) {
  const [program, ...words] = run.tools;
  return new Promise((done, fail) => {
    const options = { encoding: "buffer", maxBuffer: Infinity, signal };
    const child = execFile(program, [...words, tool], options, (error, stdout, stderr) => {
      if (!error) return done(stdout);
      const message = String(stderr).replace(/^superterm: /, "").trim() || error.message;
      // Pi tries other spellings of a path only for this code.
      fail(Object.assign(new Error(message), message.includes("(os error 2)") && { code: "ENOENT" }));
    });
    child.stdin.on("error", () => {}).end(JSON.stringify(input));
  });
}

// The operations with which one call of a tool reads. They fetch each file once.
function reading() {
  if (!run.tools) return { readFile: (file) => fs.readFile(file), access: (file) => fs.access(file) };
  const fetched = new Map();
  const readFile = (file) => {
    if (!fetched.has(file)) fetched.set(file, call("Bytes", { path: file }));
    return fetched.get(file);
  };
  return {
    readFile,
    access: async (file) => void (await readFile(file)),
    async detectImageMimeType(file) {
      const start = (await readFile(file)).toString("latin1", 0, 12);
      return IMAGES.find(([, signature]) => signature.test(start))?.[0];
    },
  };
}

function holdReading(pi) {
  pi.registerTool({
    ...createReadTool(cwd),
    execute: (...rest) => createReadTool(cwd, { operations: reading() }).execute(...rest),
  });
  // These start programs that no operation can replace, so ours do all of their work.
  for (const [create, tool] of [[createGrepTool, "Grep"], [createFindTool, "Glob"], [createLsTool, "List"]]) {
    pi.registerTool({
      ...create(cwd),
      async execute(_id, { ignoreCase, ...input }, signal) {
        const found = await call(tool, { ...input, ignore_case: ignoreCase }, signal);
        return { content: [{ type: "text", text: String(found) }], details: undefined };
      },
    });
  }
}

function holdWriting(pi) {
  // Each call gets its own tool, which knows how to ask about that call.
  const replace = (create) => {
    const tool = create(undefined);
    pi.registerTool({
      ...tool,
      execute(id, input, signal, onUpdate, context) {
        const approve = async () => {
          const question = JSON.stringify({ tool: tool.name, input });
          if (!(await context.ui.confirm("superterm approval", question, { signal }))) {
            throw new Error("This was not approved.");
          }
        };
        const approved = tool.name === "bash" && !run.confined ? approve() : Promise.resolve();
        return approved.then(() => create(approve).execute(id, input, signal, onUpdate));
      },
    });
  };
  const operations = (approve) => ({
    ...reading(),
    // Directories are made with the file, once that is allowed.
    mkdir: async () => {},
    writeFile: (file, text) => write(file, text, approve),
  });
  const background = new Background(pi);
  background.registerTools(pi);
  replace(() => background.wrap(createBashTool(cwd, { shellPath: run.shell ?? undefined })));
  replace((approve) => createWriteTool(cwd, { operations: operations(approve) }));
  replace((approve) => createEditTool(cwd, { operations: operations(approve) }));
}

async function write(file, text, approve) {
  const real = await resolve(file);
  const isInside = run.writable.some((root) => real === root || real?.startsWith(root + path.sep));
  if (run.tools && isInside) return void (await call("Write", { path: file, content: text }));
  if (run.tools) {
    // What is closed is not even asked about.
    await call("Check", { path: real ?? file });
    if (real !== path.resolve(file)) {
      throw new Error(`${file} leads out of the directory, to ${real}. Name that path to ask for it.`);
    }
  }
  if (!isInside) await approve();
  await fs.mkdir(path.dirname(file), { recursive: true });
  await fs.writeFile(file, text);
}

// Where a write to `file` would land; undefined if it leads through a link to nowhere.
async function resolve(file) {
  try {
    return await fs.realpath(file);
  } catch {
    if (await fs.lstat(file).catch(() => false)) return undefined;
    const parent = await resolve(path.dirname(file));
    return parent && path.join(parent, path.basename(file));
  }
}
