#!/usr/bin/env node
// Like the real command, it serves from a second process, and prefers Bun for that.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const words = process.argv.slice(2);
if (words.includes('--api-only')) {
  await import('../server/inside.js');
} else if (words[0] === 'serve') {
  const bun = process.env.BUN_BINARY ?? 'bun';
  const runtime = spawnSync(bun, ['--version']).status === 0 ? bun : process.execPath;
  const server = fileURLToPath(new URL('../server/index.js', import.meta.url));
  process.exit(spawnSync(runtime, [server, ...words.slice(1)], { stdio: 'inherit' }).status);
} else {
  console.log('1.0.0');
}
