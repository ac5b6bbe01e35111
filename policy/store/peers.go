package store

import (
	"encoding/json"
	"maps"
)

const peersKey = localPrefix + "peers"

// A Peer is another replica.
type Peer struct {
	Name string `json:"name"`
	// Address is that of its policy API, if it has one on the network.
	Address string `json:"address,omitempty"`
}

// Peers returns those that were last remembered.
func (s *Store) Peers() (peers []Peer, err error) {
	err = s.disk.read(func(v view) error {
		if value := v.get(peersKey); value != nil {
			return json.Unmarshal(value, &peers)
		}
		return nil
	})
	return peers, err
}

// RememberPeers keeps them for a start while etcd is down.
func (s *Store) RememberPeers(peers []Peer) error { return s.putLocal(peersKey, encode(&peers)) }

// Export returns the blocks, the lockdown, the mode and the changes, for another replica's Merge.
func (s *Store) Export() (map[string][]byte, error) {
	all, err := s.shareable()
	return onlyMergeable(all), err
}

// Merge takes in what another replica has exported. Of two versions of a record, the later wins.
func (s *Store) Merge(exported map[string][]byte) error {
	return s.mergeRemote(onlyMergeable(maps.Clone(exported)))
}

func onlyMergeable(all records) records {
	maps.DeleteFunc(all, func(key string, value []byte) bool { return !mergeable(key, value) })
	return all
}

func (s *Store) putLocal(key string, value []byte) error {
	return s.disk.write(func(view) (records, error) { return records{key: value}, nil })
}
