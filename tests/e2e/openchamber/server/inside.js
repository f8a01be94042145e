// The server in a space. It hands a task to OpenCode.
import { execFile } from 'node:child_process';
import { createServer } from 'node:http';

createServer(async (request, response) => {
  if (request.url === '/health') return response.end('{"isOpenCodeReady":true}');
  if (request.headers.password !== process.env.OPENCHAMBER_UI_PASSWORD) return response.writeHead(401).end('{}');
  const { cwd, words } = JSON.parse(Buffer.concat(await request.toArray()));
  return execFile('opencode', words, { cwd, timeout: 240_000, env: { ...process.env, PWD: cwd } },
    (error, stdout, stderr) => response.end(JSON.stringify({ failed: Boolean(error), stdout, stderr }))).stdin.end();
}).listen(Number(process.argv.at(-1)), '127.0.0.1');
