/** Runs spacerun, by argv alone, and turns its failures into the host's errors. */
import { spawn } from 'node:child_process';

import { MiB, failureOf, parseJson } from './common.mjs';

/** @import { ExecOptions, ExecResult, PlaceOptions } from '../place.mjs' */

const QUERY_MS = 30_000;
const KILL_GRACE_MS = 5_000;
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** These verbs exit with 1 when their answer is bad news. */
const ANSWER_BAD_NEWS = ['check', 'verify', 'rm'];

/** One stream's output, of which the last `keep` bytes stay. */
export class Output {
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

/** The spacerun program, for one owner on one machine. */
export class Cli {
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
