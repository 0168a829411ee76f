// Every panel has asked to follow the state by now.

poll(1, loadState);
