// The suite that the stand-in for the kubelet must pass too.
import { kubeletSuite } from '../support/kubelet/suite.js';
import { useNodeCluster } from '../support/node/use-cluster.js';

kubeletSuite(useNodeCluster());
