export const DOCKER_SSH_PLACE_ID = 'docker-ssh';
export const SPACE_BASE_IMAGE = 'node@sha256:0000000000000000000000000000000000000000000000000000000000000000';

export function createDockerPlace({ id = 'docker' }) {
  return { id, check: async () => ({ available: false, code: 'docker_cli_missing' }) };
}
