// GitHub's published schema, and the limits that its documentation adds to it.

import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'

const installed = new URL('../../target/board/', import.meta.url)
export const graphql = createRequire(installed)('graphql')

const published = JSON.parse(readFileSync(new URL('node_modules/@octokit/graphql-schema/schema.json', installed)))
export const schema = graphql.buildClientSchema(published.data ?? published)

export const MOST_NODES = 500_000

export const isConnection = (type) => graphql.getNamedType(type).name.endsWith('Connection')

// A token has only `repo` and `read:project`. GitHub refuses a whole request that names a field which needs more,
// even in a fragment that would match nothing. The published schema has no scopes, so this errs towards refusing.
function scopeLacked(type, field) {
  if (field === '__typename') return null
  if (/^(Organization|Team)/.test(type.name)) return 'read:org'
  if (/^Enterprise/.test(type.name)) return 'read:enterprise'
  return type.name === 'User' && field === 'email' ? 'read:user' : null
}

// The nodes that an operation could return, its cost in points, and the rules of paging and scopes that it breaks.
export function measure(document, operation, variables) {
  const size = { nodes: 0, requests: 0, faults: [] }
  const fragment = (name) => document.definitions.find((it) => it.typeCondition && it.name.value === name)
  const walk = (type, { selections }, parents) => {
    for (const selection of selections) {
      const scope = selection.kind === 'Field' && scopeLacked(type, selection.name.value)
      if (scope) size.faults.push(`${type.name}.${selection.name.value} needs the scope ${scope}`)
      if (selection.kind !== 'Field') {
        const { typeCondition, selectionSet } = selection.selectionSet ? selection : fragment(selection.name.value)
        walk(typeCondition ? schema.getType(typeCondition.name.value) : type, selectionSet, parents)
      } else if (selection.selectionSet) {
        const field = type.getFields()[selection.name.value]
        const args = graphql.getArgumentValues(field, selection, variables)
        const each = isConnection(field.type) ? pageSize(field, selection, args, size.faults) : (args.ids?.length ?? 1)
        const count = parents * each
        if (isConnection(field.type)) {
          size.nodes += count
          size.requests += parents
        }
        walk(graphql.getNamedType(field.type), selection.selectionSet, count)
      }
    }
  }
  walk(schema.getRootType(operation.operation), operation.selectionSet, 1)
  if (size.nodes > MOST_NODES) size.faults.push(`it asks for up to ${size.nodes} nodes`)
  return { nodes: size.nodes, cost: Math.max(1, Math.round(size.requests / 100)), faults: size.faults }
}

function pageSize(field, selection, { first, last }, faults) {
  const given = [first, last].filter((size) => size != null)
  const onlyCounts = selection.selectionSet.selections.every((it) => it.name?.value === 'totalCount')
  if (given.length === 0 && onlyCounts) return 0
  if (given.length !== 1) faults.push(`${field.name} needs one of first and last`)
  else if (given[0] < 1 || given[0] > 100) faults.push(`${field.name} asks for ${given[0]} records, not 1 to 100`)
  return given[0] ?? 0
}
