/** Small things that the adapter's parts share. */

/** @import { Failure } from '../place.mjs' */

export const MiB = 1024 * 1024;
export const CHANGE_MS = 120_000;

/** @type {(pattern: RegExp) => (value: unknown) => boolean} */
export const matches = (pattern) => (value) => typeof value === 'string' && pattern.test(value);

/** @type {(text: string) => any} */
export function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** @type {(error: any) => Failure & {details?: any}} */
export const failureOf = (error) => ({
  code: error?.code, message: error?.message ?? String(error), details: error?.details,
});

/**
 * Resolves with undefined when the work fails with one of those codes.
 * @type {<T>(work: Promise<T>, ...codes: string[]) => Promise<T | undefined>}
 */
export const tolerate = (work, ...codes) => work.catch((error) => {
  if (!codes.includes(failureOf(error).code)) throw error;
  return undefined;
});

/** Lets callers with the same key share one run of a task. */
export class SharedRuns {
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
