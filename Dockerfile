FROM node:24-bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends tini busybox-static
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
RUN npm run build
RUN sh scripts/copy-runtime.sh /runtime

# /sluice needs nothing outside itself, so that a copy of it runs the agent in any other image.
FROM debian:bookworm-slim
COPY --from=build /runtime /sluice
COPY --from=build /app/package.json /sluice/package.json
COPY --from=build /app/dist/cli.js /sluice/dist/cli.js
COPY --from=build /app/dist/bundle /sluice/dist/bundle
# The terminal's addon, which is the one library that the command does not bundle.
COPY --from=build /app/node_modules/@lydell /sluice/node_modules/@lydell
COPY LICENSE /sluice/LICENSE
RUN ln -s /sluice/bin/node /sluice/bin/tini /usr/local/bin/ && ln -s /sluice/dist/cli.js /usr/local/bin/sluice
ENV NODE_ENV=production
# A number, so that Kubernetes can tell that it is not root.
USER 1000:1000
# tini passes signals on, and reaps the orphans that the agent's commands leave.
ENTRYPOINT ["tini", "--", "sluice"]
CMD ["--help"]
