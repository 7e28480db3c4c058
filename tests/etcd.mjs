// A real etcd on loopback, which ends with the test `t`.

import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

export const lacksEtcd = spawnSync('etcd', ['--version']).error && 'etcd is not on PATH'

async function freeUrl() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const url = `http://127.0.0.1:${server.address().port}`
  await once(server.close(), 'close')
  return url
}

export async function startEtcd(t) {
  const [url, peer, dir] = [await freeUrl(), await freeUrl(), mkdtempSync(join(tmpdir(), 'km-etcd-'))]
  const flags = {
    'data-dir': dir,
    'listen-client-urls': url,
    'advertise-client-urls': url,
    'listen-peer-urls': peer,
    'initial-advertise-peer-urls': peer,
    'initial-cluster': `default=${peer}`,
  }
  const etcd = spawn('etcd', Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`), { stdio: 'ignore' })
  const [ended, kill] = [once(etcd, 'exit'), () => etcd.kill('SIGKILL')]
  t.after(async () => {
    kill()
    await ended
    rmSync(dir, { recursive: true })
  })
  return { url, kill }
}
