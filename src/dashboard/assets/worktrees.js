// The threads' git worktrees.

import { h } from './dom.js'
import { chip, dateAndTime, facts, prose } from './format.js'
import { card, reason, row, shortList, whenLoaded } from './rows.js'
import { title } from './titles.js'

const STATES = {
  'in-use': ['In use', 'live'],
  uncommitted: ['Uncommitted', 'warn'],
  'unsaved-commits': ['Unsaved commits', 'warn'],
  locked: ['Locked', 'idle'],
  broken: ['Broken', 'bad'],
  unmerged: ['Unmerged', 'warn'],
  clean: ['Clean', 'good'],
  incomplete: ['Incomplete', 'idle'],
  'branch-only': ['Branch only', 'idle'],
}
const NONE = 'There are none. A runner with `worktree` gets one for each thread.'
const PRUNING = '`km-agent-dispatch worktrees prune` removes those that hold no work of their own.'

function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10))
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB'][power]}`
}

function line({ request, branch, path, sizeBytes, lastUsedAt, state, detail }) {
  const hasFolder = state !== 'branch-only'
  return row(
    path,
    null,
    [
      h('p.title', title(request ?? branch ?? 'A folder without a record')),
      reason(detail),
      branch && h('code.copy', branch),
      hasFolder && h('code.copy.aside', path),
      facts(hasFolder && size(sizeBytes), lastUsedAt && ['last used ', dateAndTime(lastUsedAt)]),
    ],
    chip(...(STATES[state] ?? [state, 'idle'])),
  )
}

export function worktreesView({ worktrees, lengths }) {
  const content = (all) => [shortList('worktrees', lengths, all, line, prose(NONE)), all.length > 0 && h('footer', prose(PRUNING))]
  const total = worktrees.data?.length > 0 ? size(worktrees.data.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0)) : null
  return [h('div.column.whole', card('Worktrees', total, whenLoaded(worktrees, content)))]
}
