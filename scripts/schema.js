import { z } from 'zod';
import { configSchema } from '../dist/config/schema.js';

console.log(
  JSON.stringify(
    { title: 'Sluice GatewayConfig', ...z.toJSONSchema(configSchema, { io: 'input' }) },
    null,
    2,
  ),
);
