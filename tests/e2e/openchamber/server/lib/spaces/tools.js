import { createHash } from 'node:crypto';

export const createRegistryToolsSource = () => ({
  description: 'the stand-in',
  packageJson: JSON.stringify({
    dependencies: { '@openchamber/web': '1.0.0', '@opencode/cli': '*', '@opencode/plugin': '*' },
  }),
  files: [{ name: 'extra.bin', bytes: Buffer.from([0, 10, 255]) }],
});

export const toolsContentKey = ({ packageJson }, image) => (
  createHash('sha256').update(packageJson + image).digest('hex').slice(0, 16));
