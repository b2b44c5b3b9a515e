// Holds a headless Pi to its permission. SUPERTERM_PI_RUN names a JSON file with:
//   permission  "read-only", "workspace" or "full"
//   writable    the real paths that may be written without approval
//   secrets     the files that may not be read
//   shell       a confined bash, or null where the system cannot confine
//   servers     the MCP servers to add, by name
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import fs from "node:fs/promises";
import path from "node:path";
import {
  createBashTool,
  createEditTool,
  createGrepTool,
  createMcpExtension,
  createReadTool,
  createWriteTool,
} from "@earendil-works/pi-coding-agent";

const run = JSON.parse(readFileSync(process.env.SUPERTERM_PI_RUN, "utf8"));

export default async function (pi) {
  if (run.permission === "workspace") confineTools(pi);
  if (run.permission !== "full" && run.secrets.length > 0) guardSecrets(pi);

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

// Only a tool knows what it makes of a path, so it is tried first with nothing but that look.
function guardSecrets(pi) {
  pi.on("tool_call", async ({ toolName, toolCallId, input }) => {
    const create = { read: createReadTool, grep: createGrepTool }[toolName];
    if (!create) return;
    let target;
    const look = async (file) => {
      target = file;
      throw new Error("only a look");
    };
    const trial = create(process.cwd(), { operations: { access: look, isDirectory: look } });
    await trial.execute(toolCallId, input).catch(() => {});
    if (target) return refuseSecrets(target).catch(({ message }) => ({ block: true, reason: message }));
  });
}

async function refuseSecrets(file) {
  const real = await resolve(file);
  for (const secret of await Promise.all(run.secrets.map(resolve))) {
    if (real && secret && (secret + path.sep).startsWith(path.join(real, path.sep))) {
      throw new Error(`${file} is or holds a file that is closed to this run.`);
    }
  }
}

function confineTools(pi) {
  const cwd = process.cwd();
  // Each call gets its own tool, which knows how to ask about that call.
  const replace = (create) => {
    const tool = create(undefined);
    pi.registerTool({
      ...tool,
      execute(id, input, signal, onUpdate, context) {
        const approve = async () => {
          const call = JSON.stringify({ tool: tool.name, input });
          if (!(await context.ui.confirm("superterm approval", call, { signal }))) {
            throw new Error("This was not approved.");
          }
        };
        const approved = tool.name === "bash" && !run.shell ? approve() : Promise.resolve();
        return approved.then(() => create(approve).execute(id, input, signal, onUpdate));
      },
    });
  };
  const operations = (approve) => ({
    readFile: (file) => refuseSecrets(file).then(() => fs.readFile(file)),
    access: (file) => fs.access(file),
    // Directories are made with the file, once that is allowed.
    mkdir: async () => {},
    writeFile: (file, text) => write(file, text, approve),
  });
  replace(() => createBashTool(cwd, { shellPath: run.shell ?? undefined }));
  replace((approve) => createWriteTool(cwd, { operations: operations(approve) }));
  replace((approve) => createEditTool(cwd, { operations: operations(approve) }));
}

async function write(file, text, approve) {
  const real = await resolve(file);
  if (!run.writable.some((root) => real === root || real?.startsWith(root + path.sep))) {
    await approve();
  } else if (run.shell) {
    // A link could be swapped in after the check, so the kernel has the last word.
    return new Promise((done, fail) => {
      const words = ["-c", 'mkdir -p -- "$1" && cat > "$2"', "write", path.dirname(file), file];
      const child = execFile(run.shell, words, (error, _, stderr) => (error ? fail(new Error(stderr)) : done()));
      child.stdin.on("error", () => {}).end(text);
    });
  }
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
