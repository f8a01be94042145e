// Its input has a format of its own, which spacerun must pass on unread.
export const buildFillInput = ({ key, packageJson, files }) => Buffer.from(JSON.stringify(
  { '.filled': key, 'package.json': packageJson, [files[0].name]: files[0].bytes.toString('hex') }));

async function fill() {
  const { execSync } = require('node:child_process');
  const { readFileSync, writeFileSync } = require('node:fs');
  process.chdir(process.argv[1]);
  for (const [name, text] of Object.entries(JSON.parse(readFileSync(0)))) writeFileSync(name, text);
  execSync('npm install --ignore-scripts --no-audit --no-update-notifier --cache /tmp/cache'
    + ' && cd node_modules/@opencode/cli && node postinstall.mjs', { stdio: 'inherit' });
  const uv = await fetch('https://github.com/astral-sh/uv/releases/download/uv');
  writeFileSync('node_modules/.bin/uv', await uv.text(), { mode: 0o755 });
}

export const FILLER_PROGRAM = `(${fill})()`;
