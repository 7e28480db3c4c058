import assert from 'node:assert/strict'
import { readFileSync, readdirSync } from 'node:fs'
import { test } from 'node:test'

import { GitHub, TOKEN } from './github.mjs'
import { graphql, measure, schema } from './schema.mjs'

const folder = new URL('../../src/sources/board/github/', import.meta.url)
const files = readdirSync(folder).filter((name) => name.endsWith('.graphql'))
const all = graphql.concatAST(files.map((name) => graphql.parse(readFileSync(new URL(name, folder), 'utf8'))))

test('every query and mutation is valid, and within the limits of paging and our scopes', () => {
  assert.deepEqual(graphql.validate(schema, all).map(String), [])
  const operations = all.definitions.filter((definition) => definition.operation)
  assert.deepEqual([...new Set(operations.map(({ operation }) => operation))].sort(), ['mutation', 'query'])
  const sample = { 'Int!': 100, '[ID!]!': Array(100).fill('id') }
  for (const operation of operations) {
    const typed = ({ variable, type }) => [variable.name.value, sample[graphql.print(type)] ?? 'text']
    const { faults, cost } = measure(all, operation, Object.fromEntries(operation.variableDefinitions.map(typed)))
    assert.deepEqual(faults, [], operation.name.value)
    assert.ok(cost <= 10, `${operation.name.value} costs ${cost} points`)
  }
})

test('the server refuses what GitHub refuses', async (t) => {
  const github = await new GitHub().listen()
  t.after(() => github.close())
  github.add()
  const ask = async (query) => {
    const options = { method: 'POST', headers: { authorization: `Bearer ${TOKEN}` }, body: JSON.stringify({ query }) }
    return (await fetch(github.url, options)).json()
  }
  const ofIssue = (fields) => `{ node(id: "I_1") { ... on Issue { ${fields} } } }`
  const nested = (fields) => `subIssues(first: 100) { nodes { ${fields} } }`
  const refused = [
    [ofIssue('colour'), /Cannot query field/],
    [ofIssue('comments { nodes { body } }'), /first and last/],
    [ofIssue('comments(last: 101) { nodes { body } }'), /not 1 to 100/],
    [ofIssue('repository { owner { ... on Organization { login } } }'), /Organization.login needs the scope read:org/],
    [ofIssue(nested(nested(nested('id')))), /1010100 nodes/],
    [`mutation { addComment(input: {subjectId: "I_1", body: "${'x'.repeat(65_537)}"}) { __typename } }`, /too long/],
  ]
  for (const [query, message] of refused) assert.match((await ask(query)).errors[0].message, message)

  const { data, errors } = await ask('{ viewer { login } user(login: "acme") { id } }')
  assert.deepEqual([data.viewer.login, data.user, errors[0].type, errors[0].path], ['dispatch-bot', null, 'NOT_FOUND', ['user']])
})
