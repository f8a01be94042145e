import { CHANGE_MS, SharedRuns, failureOf, tolerate } from './common.mjs';

/** @import { Cli } from './cli.mjs' */
/** @import { CleanUp, CreateOptions, DiskUse, Failure, Part, PlaceOptions, Tools } from '../place.mjs' */

const FILL_MS = 30 * 60_000;
const PULL_MS = 2 * 60 * 60_000;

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
export class Supplies {
  #cli;
  #image;
  #retiredImages;
  #tools;
  #runs = new SharedRuns();
  /** @type {Failure | null} */
  #imageFailure = null;

  /**
   * @param {Cli} cli
   * @param {PlaceOptions} options
   */
  constructor(cli, { image, retiredImages = [], tools }) {
    this.#cli = cli;
    this.#image = image;
    this.#retiredImages = retiredImages.filter((name) => name !== image);
    this.#tools = tools;
  }

  async #findImage(name = this.#image) {
    return name ? tolerate(this.#cli.ask('image inspect', ['--', name]), 'image_not_found') : undefined;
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
    const names = [this.#image, ...this.#retiredImages];
    const [usage, ...images] = await Promise.all(
      [this.#cli.ask('df', [], { timeoutMs: CHANGE_MS }), ...names.map((name) => this.#findImage(name))]);
    const disposable = this.#oldTools(usage.tools);
    for (const [at, name] of names.entries()) {
      const image = images[at];
      if (!name || image?.source !== 'registry') continue;
      const inUse = image.spaces.length > 0 || image.names.length > 1;
      disposable.push({ kind: 'image', name, reference: name, bytes: image.bytes, inUse });
    }
    return { usage, image: images[0], disposable };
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
      freesImage: unused.some(({ kind, name }) => kind === 'image' && name === this.#image),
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
