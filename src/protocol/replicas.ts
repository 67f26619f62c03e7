/** In a request it picks a replica by its id. In an answer it says which one was kept to. */
export const REPLICA_HEADER = 'Sluice-Replica';
/** In an answer from a Pod's log: the container whose log it is. */
export const CONTAINER_HEADER = 'Sluice-Container';
