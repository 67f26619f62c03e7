FROM node:24-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:24-bookworm-slim
# tini passes signals on, and reaps the orphans that the agent's commands leave.
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -rf /var/lib/apt/lists/*
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
COPY LICENSE /app/
RUN ln -s /app/dist/cli.js /usr/local/bin/sluice
ENV NODE_ENV=production
# A number, so that Kubernetes can tell that it is not root.
USER 1000:1000
ENTRYPOINT ["tini", "--", "sluice"]
CMD ["--help"]
