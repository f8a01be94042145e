import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';

import { SPACE_TOKEN_PATH } from './layout.js';
import { DOCKER_SSH_PLACE_ID, createDockerPlace } from './places/docker.js';
import { createRegistryToolsSource } from './tools.js';

const unused = () => { throw new Error('only Docker needs this'); };

export function createSpacesHost({ sshDockerHost }) {
  const given = { runCommand: unused, openCommandStream: unused, dockerPath: 'docker', colimaPath: null,
    owner: 'install', toolsSource: createRegistryToolsSource() };
  const places = [createDockerPlace(given)];
  if (sshDockerHost) places.push(createDockerPlace({ ...given, dockerHost: sshDockerHost, id: DOCKER_SSH_PLACE_ID }));
  const place = places.at(-1);
  // The real server takes these off the place, so they must not need a `this`.
  const { exec, execArgv, connect } = place;

  async function run(id, argv, options) {
    const { code, stdout, stderr } = await exec(id, argv, options);
    if (code !== 0) throw new Error(`${argv[0]} gave ${code}: ${stderr}`);
    return stdout;
  }

  const control = (id, path, body) => run(id,
    ['/usr/bin/curl', '--noproxy', '*', '-sSf', '--data-binary', '@-', `http://127.0.0.1:9099${path}`],
    { target: 'gatekeeper', stdin: JSON.stringify(body) });

  async function git(id, cwd, verb, refs) {
    const url = `ext::${(await execArgv(id)).join(' ')} git %s /spaces/${id}/project`;
    execFileSync('git', ['-c', 'protocol.ext.allow=always', verb, '-q', url, refs], { cwd });
  }

  return {
    run,
    places: () => Promise.all(places.map(async ({ id, kind, machine, check }) => ({ id, kind, machine, ...await check() }))),
    list: () => place.list(),
    disk: () => place.readDisk(),
    remove: (id) => place.remove(id),

    async create(repository, grant, startConfig) {
      const id = randomBytes(6).toString('hex');
      const steps = [];
      await place.create(
        { id, name: 'First', project: '0123456789abcdef', created: new Date().toISOString(), memoryBytes: 2 ** 32, purpose: 'general' },
        { onStep: (step) => steps.push(step), startConfig, activation: null });
      await control(id, '/network', { mode: 'allowlist', domains: [] });
      await control(id, '/grants', grant);
      await run(id, ['git', 'init', '-q', `/spaces/${id}/project`]);
      await git(id, repository, 'push', 'HEAD:refs/heads/work');
      await run(id, ['git', '-C', `/spaces/${id}/project`, 'checkout', '-q', 'work']);
      return { id, steps, findings: await place.verify(id) };
    },

    async opencode(id, words) {
      const headers = { password: await run(id, ['/bin/cat', SPACE_TOKEN_PATH]) };
      const stream = await connect(id);
      const sent = request({ method: 'POST', headers, createConnection: () => stream });
      const [response] = await once(sent.end(JSON.stringify({ cwd: `/spaces/${id}/project`, words })), 'response');
      return JSON.parse(Buffer.concat(await response.toArray()));
    },

    async bringOut(id, repository) {
      await run(id, ['git', '-C', `/spaces/${id}/project`, '-c', 'user.name=Agent', '-c', 'user.email=agent@example.org',
        'commit', '-qam', 'Work']);
      await git(id, repository, 'fetch', 'work:from-the-space');
    },
  };
}
