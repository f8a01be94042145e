/**
 * spacerun as a place of the OpenChamber web server. docs/guide/web-server.md is the manual.
 *
 * This is one file with no dependencies, because it is installed beside the program and imported by
 * path. It keeps no state that must outlive the process, and reaches spacerun by argv alone.
 *
 * Output and exit codes of a command in a space are the agent's. They never decide an error here:
 * where a failure of spacerun could look the same, spacerun is asked again, with no agent involved.
 */
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { Duplex } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';

/**
 * @typedef {new (code: string, message: string, details?: any) => Error} SpaceErrorClass
 *
 * @typedef {object} Tools
 * @property {string} key 16 lower-case hex digits that change whenever the content should
 * @property {string} description
 * @property {ToolsFiles | (() => ToolsFiles | Promise<ToolsFiles>)} [files] put into the volume first
 * @property {string[]} command fills the volume, which is its working folder
 * @property {string[]} [allow] the names that it may reach; by default any public one
 *
 * @typedef {string | Uint8Array} Content
 * @typedef {Record<string, Content> | {name: string, content?: Content, bytes?: Content}[]} ToolsFiles
 *
 * @typedef {object} PlaceOptions
 * @property {string} owner the installation's id
 * @property {SpaceErrorClass} SpaceError the host's error class
 * @property {string} [spacerunPath] by default `spacerun`, found through PATH
 * @property {string | null} [image] by default the system folders of the machine
 * @property {Tools | null} [tools]
 * @property {string[]} [command] the main process; by default the OpenChamber server
 * @property {Record<string, string>} [env] more variables for every space
 * @property {boolean} [allowBasic] go on without the memory limit where it cannot be enforced
 * @property {string | null} [host] `ssh://[USER@]MACHINE[:PORT]`, to keep the spaces there
 * @property {number} [readyTimeoutMs] how long the server inside may take; by default 120000
 *
 * @typedef {object} SpaceSpec
 * @property {string} id
 * @property {string} name
 * @property {string} project
 * @property {string} created
 * @property {number} memoryBytes
 *
 * @typedef {object} CreateOptions
 * @property {(step: 'downloading_image' | 'preparing_tools' | 'creating') => void} [onStep]
 * @property {string | null} [startConfig]
 *
 * @typedef {object} ExecOptions
 * @property {'space' | 'gatekeeper'} [target]
 * @property {Content} [stdin]
 * @property {number} [timeoutMs]
 * @property {number} [maxOutputBytes]
 * @property {number | boolean} [keepTail] bytes for each stream; `true` means maxOutputBytes
 * @property {boolean} [killTree]
 *
 * @typedef {{code: number, stdout: string, stderr: string}} ExecResult
 * @typedef {{kind: string, name: string}} Part
 * @typedef {{removed: Part[], failed: (Part & {message: string})[]}} Removal
 * @typedef {{code: string, message: string}} Failure
 * @typedef {{available: true, version: string, os: string, arch: string, hostIsolation: boolean}
 *     | ({available: false} & Failure)} Availability
 *
 * @typedef {object} ListedSpace
 * @property {string} id
 * @property {string} name
 * @property {string} project
 * @property {string} created
 * @property {'running' | 'exited' | 'missing'} state
 * @property {boolean} stoppedIdle
 * @property {boolean} gatekeeperRunning
 * @property {Part[]} orphans
 * @property {string[]} missing
 * @property {boolean} damaged
 *
 * @typedef {object} DiskUse
 * @property {number | null} imageBytes
 * @property {boolean} imagePulling
 * @property {Failure | null} imageFailure
 * @property {number} toolsBytes
 * @property {number} spacesBytes
 * @property {Record<string, number>} bytesBySpace
 * @property {number} freeBytes what cleanUpDisk() would reclaim
 * @property {boolean} freesImage
 *
 * @typedef {Part & {reason: 'in_use' | 'failed', message: string}} Kept
 * @typedef {{freedBytes: number, kept: Kept[], machine: {state: 'skipped'}}} CleanUp
 *
 * @typedef {object} Place
 * @property {'spacerun'} id
 * @property {null} machine
 * @property {() => Promise<Availability>} check
 * @property {(spec: SpaceSpec, options?: CreateOptions) => Promise<void>} create
 * @property {() => Promise<ListedSpace[]>} list
 * @property {(id: string, argv: string[], options?: ExecOptions) => Promise<ExecResult>} exec
 * @property {(id: string) => Promise<string[]>} execArgv
 * @property {(id: string) => Promise<Duplex>} connect
 * @property {(id: string) => Promise<void>} stop
 * @property {(id: string) => Promise<void>} start
 * @property {(id: string) => Promise<Removal>} remove
 * @property {(id: string) => Promise<{check: string, message: string}[]>} verify
 * @property {() => Promise<DiskUse>} readDisk
 * @property {() => Promise<CleanUp>} cleanUpDisk
 * @property {() => Promise<void>} pullImage
 * @property {() => boolean} imagePulling
 * @property {(url: string) => void} requireWindowUpstream
 */

const MiB = 1024 * 1024;
const QUERY_MS = 30_000;
const CHANGE_MS = 120_000;
const FILL_MS = 30 * 60_000;
const PULL_MS = 2 * 60 * 60_000;
const KILL_GRACE_MS = 5_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

const SERVER_PORT = '27600';
const TOOLS = '/opt/openchamber-tools';
const DATA = '/home/space/.openchamber-space';
const SERVER = ['openchamber', 'serve', '--foreground', '--api-only', '--host', '127.0.0.1',
  '--port', SERVER_PORT];

/** The web server's own, whatever the size of the machine. */
const FIXED_LIMITS = ['--pids-limit=512', '--tmp-size=256m', '--shm-size=64m',
  '--max-tunnels=64', '--max-corridor=128', '--max-window=64'];

/** Beside the proxy variables, HOME and PATH, which spacerun sets. */
const ENVIRONMENT = {
  NO_PROXY: 'gatekeeper,localhost,127.0.0.1',
  no_proxy: 'gatekeeper,localhost,127.0.0.1',
  OPENCODE_DISABLE_MODELS_FETCH: '1',
  OPENCODE_DISABLE_AUTOUPDATE: '1',
  OPENCHAMBER_RELAY_HOST: 'off',
  OPENCHAMBER_SPACE_IDLE_STOP_FILE: `${DATA}/idle-stop.json`,
  OPENCHAMBER_SPACE_PERMISSION_DEFAULT_FILE: `${DATA}/permission-default.json`,
  OPENCHAMBER_SPACE_TASK_TITLE_FILE: `${DATA}/task-title.json`,
  OPENCHAMBER_SPACE_USER_TASK_TITLE_FILE: `${DATA}/user-task-title.json`,
};

/** The token is read at every start, because the host replaces it in between. */
const MAIN_SCRIPT = `until [ -s ${DATA}/token ]; do /bin/sleep 0.1; done
OPENCHAMBER_UI_PASSWORD=$(/bin/cat ${DATA}/token) || exit
export OPENCHAMBER_UI_PASSWORD
exec "$@"`;

/** $1 is the work folder. The token comes on stdin, and goes last: it lets the server start. */
const SETUP_SCRIPT = `set -e
mkdir -p "$1/node_modules/@opencode"
ln -s ${TOOLS}/node_modules/@opencode/plugin "$1/node_modules/@opencode/plugin"
umask 077
mkdir -p ${DATA}
cat >${DATA}/token.new
mv ${DATA}/token.new ${DATA}/token`;

const HEALTH_ARGV = ['/usr/bin/curl', '--disable', '--noproxy', '*', '--silent', '--show-error',
  '--fail', '--max-time', '3', `http://127.0.0.1:${SERVER_PORT}/health`];

/** @type {(pattern: RegExp) => (value: unknown) => boolean} */
const matches = (pattern) => (value) => typeof value === 'string' && pattern.test(value);
const isSpaceId = matches(/^[0-9a-f]{12}$/);
const isName = matches(/^[^\0-\x1f\x7f\x85\u2028\u2029]{1,100}$/u);
const isIsoTime = matches(/^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/);
const isLoopback = matches(/^(localhost|.*\.localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\]|\[::ffff:7f.*|host\.docker\.internal)\.?$/);

/** @type {[keyof SpaceSpec, string, (value: any) => boolean, string][]} */
const SPEC_RULES = [
  ['id', 'invalid_space_id', isSpaceId, '12 lower-case hex digits'],
  ['name', 'invalid_space_name', (name) => typeof name === 'string' && isName(name.trim()),
    '1 to 100 characters, with no control character'],
  ['project', 'invalid_project', matches(/^[0-9a-f]{16}$/), '16 lower-case hex digits'],
  ['created', 'invalid_created', (time) => isIsoTime(time) && !Number.isNaN(Date.parse(time)),
    'an ISO time'],
  ['memoryBytes', 'invalid_memory_limit', (size) => Number.isSafeInteger(size) && size >= 64 * MiB,
    'a whole number of bytes, at least 64 MiB'],
];

/** These verbs exit with 1 when their answer is bad news. */
const ANSWER_BAD_NEWS = ['check', 'verify', 'rm'];

/** After one of these, nobody knows how far the step got. */
const INTERRUPTIONS = ['command_timeout', 'command_killed', 'command_output_too_large',
  'host_unreachable'];

/** @type {(text: string) => any} */
function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** @type {(error: any) => Failure & {details?: any}} */
const failureOf = (error) => ({
  code: error?.code, message: error?.message ?? String(error), details: error?.details,
});

/**
 * Resolves with undefined when the work fails with one of those codes.
 * @type {<T>(work: Promise<T>, ...codes: string[]) => Promise<T | undefined>}
 */
const tolerate = (work, ...codes) => work.catch((error) => {
  if (!codes.includes(failureOf(error).code)) throw error;
  return undefined;
});

/** @type {(id: string) => string} */
const gone = (id) => `Space ${id} is gone or has lost its record, and its gatekeeper with it.`;

/** One stream's output, of which the last `keep` bytes stay. */
class Output {
  /** @type {Buffer[]} */
  #chunks = [];
  #keep;
  length = 0;

  /** @param {number} keep */
  constructor(keep) {
    this.#keep = keep;
  }

  /** @param {Buffer} chunk */
  add(chunk) {
    this.#chunks.push(chunk);
    this.length += chunk.length;
    while (this.#chunks.length > 0 && this.length - this.#chunks[0].length >= this.#keep) {
      this.length -= this.#chunks[0].length;
      this.#chunks.shift();
    }
  }

  text() {
    return Buffer.concat(this.#chunks).toString('utf8', Math.max(0, this.length - this.#keep));
  }
}

/** A `spacerun connect` process, with as much of net.Socket as Node's HTTP client and ws use. */
class Connection extends Duplex {
  #child;
  /** @type {NodeJS.Timeout | undefined} */
  #idle;

  /**
   * @param {import('node:child_process').ChildProcessWithoutNullStreams} child
   * @param {(stderr: string) => Error} explain
   */
  constructor(child, explain) {
    super({ allowHalfOpen: false });
    this.#child = child;
    const stderr = new Output(16384);
    let received = false;
    child.stderr.on('data', (chunk) => stderr.add(chunk));
    child.stdin.on('error', () => {});
    child.stdout.on('data', (chunk) => {
      received = true;
      this.#idle?.refresh();
      if (!this.push(chunk)) child.stdout.pause();
    });
    // Before the first byte, only the exit code tells a refused connection from an empty answer.
    child.stdout.on('end', () => (received ? this.push(null) : child.stdin.end()));
    child.on('error', (error) => this.destroy(explain(error.message)));
    child.on('close', (code) => {
      if (code !== 0 && !received) this.destroy(explain(stderr.text()));
      else if (!received) this.push(null);
    });
  }

  _read() {
    this.#child.stdout.resume();
  }

  /** @type {Duplex['_write']} */
  _write(chunk, _encoding, done) {
    this.#idle?.refresh();
    // A failed write means that the process has gone, and the read side says why.
    this.#child.stdin.write(chunk, () => done());
  }

  /** @type {Duplex['_final']} */
  _final(done) {
    this.#child.stdin.end();
    done();
  }

  /** @type {Duplex['_destroy']} */
  _destroy(error, done) {
    clearTimeout(this.#idle);
    this.#child.kill();
    for (const stream of this.#child.stdio) stream?.destroy();
    done(error);
  }

  /** @type {(ms: number, listener?: () => void) => Connection} */
  setTimeout(ms, listener) {
    clearTimeout(this.#idle);
    this.#idle = ms > 0 ? setTimeout(() => this.emit('timeout'), ms).unref() : undefined;
    if (listener && ms > 0) this.once('timeout', listener);
    else if (listener) this.off('timeout', listener);
    return this;
  }

  /** @param {'ref' | 'unref'} method */
  #tellHandles(method) {
    for (const handle of /** @type {any[]} */ ([this.#child, ...this.#child.stdio])) {
      handle[method]();
    }
    return this;
  }

  ref() { return this.#tellHandles('ref'); }
  unref() { return this.#tellHandles('unref'); }
  setNoDelay() { return this; }
  setKeepAlive() { return this; }
}

/** The spacerun program, for one owner on one machine. */
class Cli {
  /** @param {PlaceOptions} options */
  constructor({ spacerunPath = 'spacerun', owner, host, SpaceError }) {
    this.prefix = [spacerunPath, ...(host ? ['--host', host] : [])];
    this.owner = owner;
    this.SpaceError = SpaceError;
  }

  /** @type {(verb: string, words: string[]) => string[]} */
  argv(verb, words) {
    return [...this.prefix, ...verb.split(' '), `--owner=${this.owner}`, ...words];
  }

  /** @type {(verb: string, words: string[], ownGroup?: boolean) => import('node:child_process').ChildProcessWithoutNullStreams} */
  spawn(verb, words, ownGroup = false) {
    const [program, ...rest] = this.argv(verb, words);
    let child;
    try {
      child = spawn(program, rest, { detached: ownGroup });
    } catch (error) {
      throw this.cannotSpawn(error);
    }
    if (child.stdout) return child;
    // Node gives a child with no streams then, whose 'error' would end the host if nobody listened.
    child.on('error', () => {});
    throw this.cannotSpawn({ code: 'EMFILE', message: 'too many files are open' });
  }

  /** @param {unknown} error */
  cannotSpawn(error) {
    return new this.SpaceError('command_spawn_failed',
      `Cannot run ${this.prefix[0]}: ${failureOf(error).message}`, { errno: failureOf(error).code });
  }

  /** @type {(verb: string, words: string[], options?: ExecOptions) => Promise<ExecResult>} */
  run(verb, words, { stdin, timeoutMs = QUERY_MS, maxOutputBytes = 4 * MiB, keepTail, killTree } = {}) {
    return new Promise((resolve, reject) => {
      const child = this.spawn(verb, words, killTree);
      const keep = keepTail === true ? maxOutputBytes : keepTail || Infinity;
      const [stdout, stderr] = [new Output(keep), new Output(keep)];

      /** @type {(signal: NodeJS.Signals) => void} */
      const kill = (signal) => {
        if (!child.pid || child.exitCode !== null || child.signalCode !== null) return;
        process.kill(killTree ? -child.pid : child.pid, signal);
      };
      /** @type {(code: string, message: string) => void} */
      const abandon = (code, message) => {
        clearTimeout(deadline);
        reject(new this.SpaceError(code, `spacerun ${verb} ${message}`, { stderr: stderr.text().slice(-2000) }));
        for (const stream of [child.stdout, child.stderr]) stream.removeAllListeners('data');
        // `exec` has the same deadline and ends all that the command started, unless a signal that
        // it passes on ends the command first.
        if (verb !== 'exec' || code !== 'command_timeout') kill('SIGTERM');
        setTimeout(kill, KILL_GRACE_MS, 'SIGKILL').unref();
      };
      const started = performance.now();
      const late = () => abandon('command_timeout', `did not finish in ${timeoutMs} ms`);
      const deadline = setTimeout(late, Math.min(timeoutMs, LONGEST_TIMER_MS));

      /** @type {(output: Output) => (chunk: Buffer) => void} */
      const collect = (output) => (chunk) => {
        output.add(chunk);
        if (!keepTail && stdout.length + stderr.length > maxOutputBytes) {
          abandon('command_output_too_large', `wrote over ${maxOutputBytes} bytes`);
        }
      };
      child.on('error', (error) => {
        clearTimeout(deadline);
        reject(this.cannotSpawn(error));
      });
      child.on('close', (code, signal) => {
        clearTimeout(deadline);
        if (code === null) abandon('command_killed', `was killed by ${signal}`);
        else if (code === 124 && performance.now() - started >= timeoutMs) late();
        else resolve({ code, stdout: stdout.text(), stderr: stderr.text() });
      });
      child.stdout.on('data', collect(stdout));
      child.stderr.on('data', collect(stderr));
      child.stdin.on('error', () => {}); // A command need not read its input.
      child.stdin.end(stdin);
    });
  }

  /**
   * The error line is spacerun's last word on stderr. What precedes it is kept as `log`.
   * @type {(stderr: string, fallback: string) => Error}
   */
  explain(stderr, fallback) {
    const text = stderr.trimEnd();
    const at = text.lastIndexOf('{"error":');
    const error = at < 0 ? undefined : parseJson(text.slice(at))?.error;
    if (!error) return new this.SpaceError(fallback, `spacerun failed: ${text.slice(-2000)}`, null);
    const log = text.slice(0, at).trimEnd().slice(-4000);
    const { hint, ...details } = error.details ?? {};
    return new this.SpaceError(error.code, hint ? `${error.message}. ${hint}` : error.message,
      log ? { ...details, log } : details);
  }

  /**
   * A verb's JSON answer.
   * @type {(verb: string, words?: string[], options?: ExecOptions) => Promise<any>}
   */
  async ask(verb, words = [], options = {}) {
    const { code, stdout, stderr } = await this.run(verb, ['--json', ...words],
      { keepTail: 16 * MiB, ...options });
    const answer = parseJson(stdout);
    if (answer !== undefined && (code === 0 || ANSWER_BAD_NEWS.includes(verb))) return answer;
    throw this.explain(stderr, 'spacerun_failed');
  }
}

/** Lets callers with the same key share one run of a task. */
class SharedRuns {
  /** @type {Map<string, Promise<void>>} */
  #runs = new Map();

  /** @type {(key: string, task: () => Promise<void>) => Promise<void>} */
  join(key, task) {
    const run = this.#runs.get(key) ?? task().finally(() => this.#runs.delete(key));
    this.#runs.set(key, run);
    return run;
  }

  /** @param {string} key */
  has(key) {
    return this.#runs.has(key);
  }

  /** @param {string} key */
  async settled(key) {
    await this.#runs.get(key)?.catch(() => {});
  }
}

/** @type {(tools: Tools) => Promise<Buffer>} */
async function fillInput({ key, files = [] }) {
  const given = typeof files === 'function' ? await files() : files;
  const entries = (Array.isArray(given) ? given : Object.entries(given).map(
    ([name, content]) => ({ name, content, bytes: undefined })))
    .map(({ name, content, bytes }) => ({ name, data: Buffer.from(content ?? bytes ?? '') }))
    .sort((a, b) => Number(b.name === 'package.json') - Number(a.name === 'package.json'));
  const header = { key, files: entries.map(({ name, data }) => ({ name, bytes: data.length })) };
  return Buffer.concat([Buffer.from(`${JSON.stringify(header)}\n`), ...entries.map(({ data }) => data)]);
}

/** The image and the tools volume that a place's spaces share. */
class Supplies {
  #cli;
  #image;
  #tools;
  #runs = new SharedRuns();
  /** @type {Failure | null} */
  #imageFailure = null;

  /**
   * @param {Cli} cli
   * @param {PlaceOptions} options
   */
  constructor(cli, { image, tools }) {
    this.#cli = cli;
    this.#image = image;
    this.#tools = tools;
  }

  async #findImage() {
    return this.#image
      ? tolerate(this.#cli.ask('image inspect', ['--', this.#image]), 'image_not_found')
      : undefined;
  }

  imagePulling() {
    return this.#runs.has('image');
  }

  async pullImage() {
    const image = this.#image;
    if (!image) return;
    await this.#runs.join('image', async () => {
      this.#imageFailure = null;
      try {
        if (!await this.#findImage()) {
          await this.#cli.ask('image pull', ['--', image], { timeoutMs: PULL_MS });
        }
      } catch (error) {
        const { code, message } = failureOf(error);
        this.#imageFailure = { code, message };
        throw error;
      }
    });
  }

  /** @param {Tools} tools */
  async #fill(tools) {
    const network = tools.allow?.map((name) => `--allow=${name}`) ?? ['--network=open'];
    await this.#cli.ask('tools fill', [`--description=${tools.description}`, ...network,
      ...this.imageFlags(), tools.key, '--', ...tools.command],
    { stdin: await fillInput(tools), timeoutMs: FILL_MS + CHANGE_MS });
    await this.pruneTools();
  }

  imageFlags() {
    return this.#image ? [`--image=${this.#image}`] : [];
  }

  toolsFlags() {
    return this.#tools ? [`--tools=${this.#tools.key}`] : [];
  }

  /** @param {NonNullable<CreateOptions['onStep']>} onStep */
  async obtainImage(onStep) {
    if (!this.#image || await this.#findImage()) return;
    onStep('downloading_image');
    await this.pullImage();
  }

  /** @param {NonNullable<CreateOptions['onStep']>} onStep */
  async obtainTools(onStep) {
    const tools = this.#tools;
    if (!tools) return;
    const volumes = await this.#cli.ask('tools list');
    if (volumes.some((/** @type {any} */ { key, filled }) => key === tools.key && filled)) return;
    await this.obtainImage(onStep);
    onStep('preparing_tools');
    await this.#runs.join('tools', () => this.#fill(tools));
  }

  /** Old volumes only cost disk space, so trouble with them fails no create and no start. */
  async pruneTools() {
    const volumes = await this.#cli.ask('tools list').catch(() => []);
    const unused = this.#oldTools(volumes).filter(({ inUse }) => !inUse);
    for (const item of unused) await this.#discard(item).catch(() => {});
  }

  /** @typedef {Part & {reference: string, bytes: number, inUse: boolean}} Disposable */

  /** @type {(volumes: any[]) => Disposable[]} */
  #oldTools = (volumes) => volumes.filter(({ key }) => key !== this.#tools?.key).map(
    ({ key, name, bytes, spaces }) => (
      { kind: 'tools', name, reference: key, bytes, inUse: spaces.length > 0 }));

  /** An image that was imported by hand cannot be fetched again, so it is never disposed of. */
  async #survey() {
    const [usage, image] = await Promise.all(
      [this.#cli.ask('df', [], { timeoutMs: CHANGE_MS }), this.#findImage()]);
    const disposable = this.#oldTools(usage.tools);
    if (this.#image && image?.source === 'registry') {
      disposable.push({
        kind: 'image',
        name: this.#image,
        reference: this.#image,
        bytes: image.bytes,
        inUse: image.spaces.length > 0 || image.names.length > 1,
      });
    }
    return { usage, image, disposable };
  }

  /** @param {Disposable} item */
  async #discard({ kind, reference }) {
    return (await this.#cli.ask(`${kind} rm`, ['--', reference], { timeoutMs: CHANGE_MS })).freedBytes;
  }

  /** @returns {Promise<DiskUse>} */
  async readDisk() {
    const { usage, image, disposable } = await this.#survey();
    const unused = disposable.filter(({ inUse }) => !inUse);
    return {
      imageBytes: image?.bytes ?? null,
      imagePulling: this.imagePulling(),
      imageFailure: this.#imageFailure,
      toolsBytes: usage.toolsBytes,
      spacesBytes: usage.spacesBytes,
      bytesBySpace: Object.fromEntries(
        usage.spaces.map((/** @type {any} */ { id, bytes }) => [id, bytes])),
      freeBytes: unused.reduce((sum, { bytes }) => sum + bytes, 0),
      freesImage: unused.some(({ kind }) => kind === 'image'),
    };
  }

  /**
   * @param {boolean} creating a create is under way, and may need the image any moment
   * @returns {Promise<CleanUp>}
   */
  async cleanUpDisk(creating) {
    /** @type {CleanUp} */
    const outcome = { freedBytes: 0, kept: [], machine: { state: 'skipped' } };
    for (const item of (await this.#survey()).disposable) {
      const { kind, name } = item;
      if (item.inUse || (creating && kind === 'image')) {
        outcome.kept.push({ kind, name, reason: 'in_use', message: `${name} is in use` });
        continue;
      }
      try {
        outcome.freedBytes += await this.#discard(item);
      } catch (error) {
        const { code, message } = failureOf(error);
        const reason = code === `${kind}_in_use` ? 'in_use' : 'failed';
        outcome.kept.push({ kind, name, reason, message });
      }
    }
    return outcome;
  }
}

/** The ten operations. */
class Spaces {
  #cli;
  #supplies;
  #options;
  #starts = new SharedRuns();
  /** @type {Set<string>} */
  creating = new Set();

  /**
   * @param {Cli} cli
   * @param {Supplies} supplies
   * @param {PlaceOptions} options
   */
  constructor(cli, supplies, options) {
    this.#cli = cli;
    this.#supplies = supplies;
    this.#options = options;
  }

  /** @type {(code: string, message: string, details?: object) => Error} */
  #error = (code, message, details) => new this.#cli.SpaceError(code, message, details ?? null);

  /**
   * spacerun also takes prefixes and names, which here could only reach the wrong space.
   * @param {string} id
   */
  #requireId(id) {
    if (!isSpaceId(id)) throw this.#error('invalid_space_id', 'An id is 12 lower-case hex digits.');
  }

  /**
   * A space whose record is lost is `missing`: no gatekeeper can be built for it again.
   * @param {string} id
   * @returns {Promise<ListedSpace['state']>}
   */
  async #stateOf(id) {
    this.#requireId(id);
    return (await tolerate(this.#cli.ask('inspect', [id]), 'space_record_damaged'))?.state ?? 'missing';
  }

  /** @param {string} id */
  async #requireRunning(id) {
    if (await this.#stateOf(id) !== 'running') {
      throw this.#error('space_not_running', `Space ${id} is not running.`);
    }
  }

  /** @returns {Promise<Availability>} */
  async check() {
    const found = await this.#cli.ask('check').catch((error) => {
      const { code, message, details } = failureOf(error);
      return details?.errno === 'ENOENT'
        ? { code: 'spacerun_missing', message: `${message}. Install it, or set spacerunPath.` }
        : { code, message };
    });
    const { available, code, message, version, os, arch, hostIsolation, grade } = found;
    if (!available) return { available: false, code, message };
    if (grade === 'strong' || this.#options.allowBasic) {
      return { available, version, os, arch, hostIsolation };
    }
    return {
      available: false,
      code: 'grade_unavailable',
      message: `spacerun cannot limit the memory of a space here. ${found.advice.join(' ')} `
        + 'To go on without that limit, set allowBasic.',
    };
  }

  /** @param {SpaceSpec} spec */
  async #limitFlags(spec) {
    const basic = this.#options.allowBasic && (await this.#cli.ask('check')).grade === 'basic';
    return [...FIXED_LIMITS, ...basic ? [] : [`--memory=${spec.memoryBytes}`]];
  }

  /**
   * @param {SpaceSpec} spec
   * @param {CreateOptions['startConfig']} startConfig
   */
  async #createFlags(spec, startConfig) {
    const env = {
      ...ENVIRONMENT,
      ...(typeof startConfig === 'string' && { OPENCODE_CONFIG_CONTENT: startConfig }),
      ...this.#options.env,
    };
    return [
      `--id=${spec.id}`, `--name=${spec.name.trim()}`, `--created=${spec.created}`,
      `--label=openchamber.space.project=${spec.project}`, '--proxy-only', '--plain-env',
      ...await this.#limitFlags(spec),
      ...this.#supplies.imageFlags(), ...this.#supplies.toolsFlags(),
      ...Object.entries(env).map(([name, value]) => `--env=${name}=${value}`),
      '--', '/bin/sh', '-c', MAIN_SCRIPT, 'sh', ...this.#options.command ?? SERVER,
    ];
  }

  /** @param {string} id */
  async #setUp(id) {
    const token = randomBytes(32).toString('base64url');
    const { code, stderr } = await this.exec(id, ['/bin/sh', '-c', SETUP_SCRIPT, 'sh', `/spaces/${id}`],
      { stdin: token });
    if (code !== 0) {
      throw this.#error('space_setup_failed', `Cannot set the space up: ${stderr.trim()}`, { code });
    }
  }

  /** @param {string} id */
  async #awaitServer(id) {
    const deadline = performance.now() + (this.#options.readyTimeoutMs ?? 120_000);
    let reason = '';
    for (let waitMs = 25; performance.now() < deadline; waitMs = Math.min(2 * waitMs, 500)) {
      const answer = await tolerate(this.exec(id, HEALTH_ARGV, { timeoutMs: 13_000 }),
        'command_timeout', 'command_output_too_large');
      if (answer?.code === 0 && parseJson(answer.stdout)?.isOpenCodeReady === true) return;
      reason = answer?.stderr.trim() || 'it does not report isOpenCodeReady';
      if (answer && [1, 125, 126, 127].includes(answer.code) && !reason.startsWith('curl:')) break;
      await pause(waitMs);
    }
    const { stdout } = await this.#cli.run('logs', ['--tail=40', id], { keepTail: 4000 });
    throw this.#error('space_server_not_ready',
      `The server in the space did not become ready: ${reason.slice(0, 500)}`, { log: stdout });
  }

  /** @type {(id: string, error: unknown, made: boolean) => Promise<Error>} */
  #rollBack = async (id, error, made) => {
    const known = error instanceof this.#cli.SpaceError;
    const { code, message, details } = failureOf(error);
    // A space that was made under this id in the meantime is somebody else's.
    const rollbackFailures = !made || code === 'space_name_taken' ? [] : await this.remove(id).then(
      ({ failed }) => failed,
      (problem) => [{ kind: 'space', name: id, message: failureOf(problem).message }]);
    const wrapped = this.#error(known ? code : 'space_create_failed',
      `Cannot create the space. ${message}`,
      { original: details ?? null, rollbackFailures, uncertain: INTERRUPTIONS.includes(code) });
    return Object.assign(wrapped, { cause: error });
  };

  /**
   * @param {SpaceSpec} spec
   * @param {CreateOptions} options
   */
  async #build(spec, { onStep = () => {}, startConfig }) {
    let made = false;
    try {
      await this.#supplies.obtainImage(onStep);
      await this.#supplies.obtainTools(onStep);
      onStep('creating');
      const flags = await this.#createFlags(spec, startConfig);
      made = true;
      await this.#cli.ask('create', flags, { timeoutMs: CHANGE_MS });
      await this.#setUp(spec.id);
      await this.#awaitServer(spec.id);
    } catch (error) {
      throw await this.#rollBack(spec.id, error, made);
    }
  }

  /**
   * @param {SpaceSpec} spec
   * @param {CreateOptions} [options]
   */
  async create(spec, options) {
    for (const [field, code, isValid, form] of SPEC_RULES) {
      if (!isValid(spec?.[field])) throw this.#error(code, `A space's ${field} must be ${form}.`);
    }
    const { id } = spec;
    const taken = this.#error('space_name_taken', `The id ${id} is in use.`);
    if (this.creating.has(id)) throw taken;
    this.creating.add(id);
    try {
      const exists = tolerate(this.#stateOf(id), 'space_not_ours').then(() => true);
      if (await tolerate(exists, 'space_not_found')) throw taken;
      await this.#build(spec, options ?? {});
    } finally {
      this.creating.delete(id);
    }
  }

  /** @returns {Promise<ListedSpace[]>} */
  async list() {
    /** @type {ListedSpace[]} */
    const spaces = await this.#cli.ask('list');
    return spaces.map((space) => {
      const { id, name, project, created, state, stoppedIdle, gatekeeperRunning } = space;
      const { orphans, missing, damaged } = space;
      return { id, name, project, created, state, stoppedIdle, gatekeeperRunning, orphans, missing, damaged };
    });
  }

  /**
   * @param {string} id
   * @param {string[]} argv
   * @param {ExecOptions} [options]
   */
  async exec(id, argv, options) {
    const { target = 'space', timeoutMs = 60_000 } = options ?? {};
    if (target !== 'space' && target !== 'gatekeeper') {
      throw this.#error('invalid_exec_target', 'The target must be "space" or "gatekeeper".');
    }
    if (!Array.isArray(argv) || !argv[0] || !argv.every(matches(/^[^\0]*$/))) {
      throw this.#error('invalid_command', 'A command is a list of strings, and not an empty one.');
    }
    this.#requireId(id);
    const timeout = Math.ceil(Math.min(Math.max(timeoutMs, 1), LONGEST_TIMER_MS));
    const result = await this.#cli.run('exec',
      ['-T', `--target=${target}`, `--timeout=${timeout}ms`, id, '--', ...argv],
      { ...options, timeoutMs });
    if (result.code !== 125) return result;

    // Either spacerun's own failure or the command's choice of exit code.
    if (target === 'space') await this.#stateOf(id);
    else if ((await tolerate(this.#stateOf(id), 'space_not_found') ?? 'missing') === 'missing') {
      throw this.#error('gatekeeper_missing', gone(id));
    }
    return result;
  }

  /** @param {string} id */
  async execArgv(id) {
    await this.#requireRunning(id);
    return this.#cli.argv('exec', ['-T', id, '--']);
  }

  /** @param {string} id */
  async connect(id) {
    await this.#requireRunning(id);
    return new Connection(this.#cli.spawn('connect', ['--json', id, SERVER_PORT]),
      (stderr) => this.#cli.explain(stderr, 'space_server_unreachable'));
  }

  /** @param {string} id */
  async stop(id) {
    this.#requireId(id);
    await this.#starts.settled(id);
    await this.#cli.ask('stop', [id], { timeoutMs: CHANGE_MS });
  }

  /** @param {string} id */
  start(id) {
    return this.#starts.join(id, async () => {
      const state = await this.#stateOf(id);
      if (state === 'missing') throw this.#error('gatekeeper_missing', gone(id));
      if (state !== 'running') await this.#supplies.obtainTools(() => {});
      const flags = state === 'running' ? [] : this.#supplies.toolsFlags();
      await this.#cli.ask('start', [...flags, id], { timeoutMs: CHANGE_MS });
      if (state === 'running') return;
      if (flags.length > 0) await this.#supplies.pruneTools();
      await this.#awaitServer(id);
    });
  }

  /**
   * @param {string} id
   * @returns {Promise<Removal>}
   */
  async remove(id) {
    await this.#starts.settled(id);
    await tolerate(this.#stateOf(id), 'space_not_found');
    const { removed, failed } = await this.#cli.ask('rm', ['--force', id], { timeoutMs: CHANGE_MS });
    return { removed, failed };
  }

  /** @param {string} id */
  async verify(id) {
    this.#requireId(id);
    return await tolerate(this.#cli.ask('verify', [id]), 'space_record_damaged')
      ?? [{ check: 'gatekeeper_missing', message: gone(id) }];
  }
}

/**
 * @param {PlaceOptions} options
 * @returns {Place}
 */
export function createSpacerunPlace(options) {
  const { SpaceError, owner, host } = options;
  if (typeof SpaceError !== 'function') throw new TypeError("Pass the host's SpaceError class.");
  if (!matches(/^[A-Za-z0-9._-]{1,64}$/)(owner)) {
    throw new SpaceError('invalid_owner', 'An owner is 1 to 64 of A-Z a-z 0-9 . _ -', null);
  }
  const cli = new Cli(options);
  const supplies = new Supplies(cli, options);
  const spaces = new Spaces(cli, supplies, options);
  return {
    id: 'spacerun',
    machine: null,
    check: () => spaces.check(),
    create: (spec, how) => spaces.create(spec, how),
    list: () => spaces.list(),
    exec: (id, argv, how) => spaces.exec(id, argv, how),
    execArgv: (id) => spaces.execArgv(id),
    connect: (id) => spaces.connect(id),
    stop: (id) => spaces.stop(id),
    start: (id) => spaces.start(id),
    remove: (id) => spaces.remove(id),
    verify: (id) => spaces.verify(id),
    readDisk: () => supplies.readDisk(),
    cleanUpDisk: () => supplies.cleanUpDisk(spaces.creating.size > 0),
    pullImage: () => supplies.pullImage(),
    imagePulling: () => supplies.imagePulling(),
    // The key would go to whatever listens on the other machine's loopback, not the user's.
    requireWindowUpstream: (url) => {
      if (host && URL.canParse(url) && isLoopback(new URL(url).hostname)) {
        throw new SpaceError('host_loopback_unavailable',
          `These spaces run on ${host}, which cannot reach this machine's localhost.`, null);
      }
    },
  };
}
