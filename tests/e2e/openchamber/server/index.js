// Takes one call a line, [name, ...arguments], and answers each with a line.
import { createInterface } from 'node:readline';

import { SpaceError } from './lib/spaces/errors.js';
import { createSpacesHost } from './lib/spaces/host.js';

const host = createSpacesHost({ sshDockerHost: process.argv[2] === '--machine' ? process.argv[3] : null });
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...given] = JSON.parse(line);
  console.log(JSON.stringify(await host[name](...given).then((value) => ({ value }),
    (error) => ({ error: { ...error, message: error.message, known: error instanceof SpaceError } }))));
}
