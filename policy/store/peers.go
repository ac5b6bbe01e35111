package store

import "encoding/json"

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

func (s *Store) putLocal(key string, value []byte) error {
	return s.disk.write(func(view) (records, error) { return records{key: value}, nil })
}
