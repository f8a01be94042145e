/**
 * Output and exit codes of a command in a space are the agent's. They never decide an error here:
 * where a failure of spacerun could look the same, spacerun is asked again, with no agent involved.
 */
import { randomBytes } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';

import { LONGEST_TIMER_MS } from './cli.mjs';
import { CHANGE_MS, MiB, SharedRuns, failureOf, matches, parseJson, tolerate } from './common.mjs';
import { Connection } from './connection.mjs';
import {
  ENVIRONMENT, FIXED_LIMITS, HEALTH_ARGV, MAIN_SCRIPT, SERVER, SERVER_PORT, SETUP_SCRIPT,
} from './inside.mjs';

/** @import { Cli } from './cli.mjs' */
/** @import { Supplies } from './supplies.mjs' */
/** @import { Availability, CreateOptions, ExecOptions, ListedSpace, PlaceOptions, Removal, SpaceSpec, StartOptions } from '../place.mjs' */

const isSpaceId = matches(/^[0-9a-f]{12}$/);
const isName = matches(/^[^\0-\x1f\x7f\x85\u2028\u2029]{1,100}$/u);
const isIsoTime = matches(/^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/);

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
  // The host counts on its own gatekeeper to hold a space of any other purpose to narrower rules.
  ['purpose', 'invalid_space_purpose', (purpose) => (purpose ?? 'general') === 'general',
    '"general": spacerun has no rules for another'],
];

/** After one of these, nobody knows how far the step got. */
const INTERRUPTIONS = ['command_timeout', 'command_killed', 'command_output_too_large',
  'host_unreachable'];

/** @type {(id: string) => string} */
const gone = (id) => `Space ${id} is gone or has lost its record, and its gatekeeper with it.`;

/** The ten operations. */
export class Spaces {
  #cli;
  #supplies;
  #options;
  #starts = new SharedRuns();
  /** @type {Set<Connection>} */
  #connections = new Set();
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

  #noRootSpaces() {
    return this.#error('root_activation_unexpected', 'spacerun has no root spaces, so it takes no passkey.');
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
        + 'To go on without that limit, use `spacerun openchamber --allow-basic`, or set allowBasic.',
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
    if (options?.activation) throw this.#noRootSpaces();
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
      const { id, state, stoppedIdle, gatekeeperRunning, orphans, missing, damaged } = space;
      // A lost record has none of these, and the host's page refuses a whole list for one null.
      const [name, project, created] = [space.name ?? id, space.project ?? '', space.created ?? ''];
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
    const connection = new Connection(this.#cli.spawn('connect', ['--json', id, SERVER_PORT]),
      (stderr) => this.#cli.explain(stderr, 'space_server_unreachable'));
    this.#connections.add(connection);
    return connection.once('close', () => this.#connections.delete(connection));
  }

  close() {
    for (const connection of this.#connections) connection.destroy();
  }

  /** @param {string} id */
  async stop(id) {
    this.#requireId(id);
    await this.#starts.settled(id);
    await this.#cli.ask('stop', [id], { timeoutMs: CHANGE_MS });
  }

  /**
   * @param {string} id
   * @param {StartOptions} [options]
   */
  start(id, options) {
    if (options?.activation) return Promise.reject(this.#noRootSpaces());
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
