// An OpenID provider at ISSUER, where any name and password log in. It notes each grant in grants.jsonl.
import { generateKeyPairSync } from 'node:crypto';
import { appendFileSync, readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import Provider from 'oidc-provider';

const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' });
const provider = new Provider(process.env.ISSUER, {
  jwks: { keys: [key] },
  cookies: { keys: ['test'] },
  clients: [{
    client_id: 'keelgate',
    application_type: 'native',
    token_endpoint_auth_method: 'none',
    // For a native client, any port matches.
    redirect_uris: ['http://127.0.0.1/callback', 'http://127.0.0.1'],
    grant_types: ['authorization_code', 'refresh_token', 'urn:ietf:params:oauth:grant-type:device_code'],
  }],
  features: { deviceFlow: { enabled: true }, revocation: { enabled: true } },
  claims: { email: ['email', 'email_verified'], groups: ['groups'] },
  // Otherwise the ID token has only `sub`.
  conformIdTokenClaims: false,
  // Only the first token of a login is short-lived, so that a test sees exactly one expiry.
  ttl: { IdToken: (context) => (context.oidc.params.grant_type === 'refresh_token' ? 600 : 15) },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: ['staff'] }),
  }),
});
provider.on('grant.success', ({ oidc, body }) => {
  appendFileSync('grants.jsonl', `${JSON.stringify({ type: oidc.params.grant_type, ...body })}\n`);
});
createServer({ cert: readFileSync('tls.crt'), key: readFileSync('tls.key') }, provider.callback())
  .listen(new URL(process.env.ISSUER).port, '127.0.0.1', () => console.log('listening'));
