import { Duplex } from 'node:stream';

import { Output } from './cli.mjs';

/** A `spacerun connect` process, with as much of net.Socket as Node's HTTP client and ws use. */
export class Connection extends Duplex {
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
    // A stream can fail while nobody holds it, and an unheard 'error' would end the host.
    this.on('error', () => {});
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
